"""Faults of the portal and of Slurm's daemons, in a portal with PostgreSQL and Redis that governs Slurm."""

import pytest

from tests.faults import slurm_faults
from tests.faults.engines.slurm import SlurmEngine
from tests.faults.test_embedded import *  # noqa: F403

pytestmark = [pytest.mark.faults, pytest.mark.slurm]
EMBEDDED = False
ENGINE = SlurmEngine


def choose_faults(chance, *, count, short, embedded):
    if count:
        return slurm_faults.at_random(chance, count)
    return slurm_faults.short_set(chance) if short else slurm_faults.each_kind()
