import pytest

from .scene import Scene


@pytest.fixture
def scene(lab):
    return Scene(lab)
