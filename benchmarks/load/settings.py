"""The product's settings, with a stand-in for the backend and the lab's own clock."""

from gpuportal.settings import *  # noqa: F403

INSTALLED_APPS = [*INSTALLED_APPS, "benchmarks.load.apps.StandIns"]  # noqa: F405
