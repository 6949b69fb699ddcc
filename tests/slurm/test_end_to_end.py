"""The story of tests/competition.py, by both ways into Slurm."""

import pytest

from tests.competition import EVALUATION, SLICE_S, TRAINING, compete, through_the_portal
from tests.live_lab import LiveLab
from tests.portal_process import PortalProcess
from tests.slurm.cluster import BOB
from tests.waiting import wait_for

pytestmark = pytest.mark.slurm


def with_plain_sbatch(lab, slurm):
    rank = slurm.work / "rank.sh"
    rank.write_text(TRAINING.format(saved="saved-$SLURM_PROCID"))
    training = ["--nodes=2", "--gpus-per-node=8", "--account=chat", f"--comment=slice={SLICE_S}s"]
    return {
        "submit_training": lambda: lab.adopted(slurm.sbatch(f"srun sh {rank}", *training)),
        "submit_evaluation": lambda: lab.adopted(slurm.sbatch(EVALUATION, "--gpus=8", "--time=5", user=BOB)),
    }


@pytest.mark.parametrize("way_in", ["portal", "sbatch"])
def test_two_projects_compete_through_restarts_and_the_ledger_matches_sacct(slurm, way_in):
    with PortalProcess() as portal:
        lab = LiveLab(portal, "slurm", slurm.options)
        runs = compete(
            lab,
            **(through_the_portal(lab) if way_in == "portal" else with_plain_sbatch(lab, slurm)),
            stop_engine=lambda: slurm.control("stop"),
            start_engine=lambda: slurm.control("start"),
        )

    charged = {run["engine_run"]: run["charged_gpu_seconds"] for run in runs}
    wait_for(lambda: charged.keys() <= slurm.gpu_seconds_by_run().keys())
    recorded = slurm.gpu_seconds_by_run()
    assert charged == {name: recorded[name] for name in charged}
