"""For two portals under test: the product's settings, and a periodic task that leaves a trace."""

from gpuportal.settings import *  # noqa: F403

CELERY_IMPORTS = ["tests.faults.ticks"]
CELERY_BEAT_SCHEDULE["tick"] = {"task": "tick", "schedule": 2, "options": {"expires": 4}}  # noqa: F405
