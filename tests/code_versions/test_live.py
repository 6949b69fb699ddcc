"""The story of story.py, on the local backend."""

import pytest

from tests.code_versions.story import edit_between_runs
from tests.live_lab import LiveLab
from tests.portal_process import PortalProcess

pytestmark = pytest.mark.live


def test_an_edit_is_reported_and_does_not_reach_a_snapshot(tmp_path):
    with PortalProcess() as portal:
        edit_between_runs(LiveLab(portal, "local", {"virtual_nodes": 2, "virtual_gpus": 4}), tmp_path)
