"""The same faults in a portal with PostgreSQL and Redis."""

from tests.faults.test_embedded import *  # noqa: F403

EMBEDDED = False
