"""The story of tests/code_versions/story.py, on Kubernetes."""

import pytest
import yaml

from tests.code_versions.story import edit_between_runs
from tests.live_lab import LiveLab
from tests.portal_process import PortalProcess

pytestmark = pytest.mark.kubernetes


def test_an_edit_is_reported_and_does_not_reach_a_snapshot(sandbox):
    # Pods see the project at the path that its submitter does.
    template = yaml.safe_load(sandbox.options["pod_template"])
    mounts = template["spec"]["containers"][0]["volumeMounts"]
    shared = next(mount for mount in mounts if mount["mountPath"] == "/shared")
    mounts.append(shared | {"mountPath": str(sandbox.volume)})
    with PortalProcess() as portal:
        lab = LiveLab(portal, "kubernetes", sandbox.options | {"pod_template": yaml.safe_dump(template)})
        edit_between_runs(lab, sandbox.volume / "jobs/project", image="registry.test/trainer:1")
