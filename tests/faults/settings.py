"""For the portal's processes under test: the product's settings, with its waits cut to seconds."""

from gpuportal.settings import *  # noqa: F403

INSTALLED_APPS = [*INSTALLED_APPS, "tests.faults.rigging.Rigging"]  # noqa: F405

CELERY_BEAT_SCHEDULE["scheduling.dispatch_all"]["schedule"] = 0.5  # noqa: F405
if "sqlite" in DATABASES["default"]["ENGINE"]:  # noqa: F405
    DATABASES["default"]["OPTIONS"]["timeout"] = 3  # noqa: F405
