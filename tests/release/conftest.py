import pytest

from tests.release.sources import RELEASES, unpack


@pytest.fixture(scope="session", params=RELEASES)
def release(request, tmp_path_factory):
    """The folder with a release's source."""
    return unpack(request.param, tmp_path_factory.mktemp(request.param))
