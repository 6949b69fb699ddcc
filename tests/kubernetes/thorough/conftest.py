import pytest

from tests.kubernetes.thorough.release import Release


@pytest.fixture
def release(sandbox):
    release = Release(sandbox.plane)
    yield release
    release.uninstall()
