"""Who gets into a session on Slurm, and what they find."""

import shlex

import pytest

from scheduling.services.sessions import way_in
from tests.sessions.story import all_arguments, path_with_jupyter, status_of
from tests.slurm.cluster import ALICE, BOB

pytestmark = pytest.mark.slurm


def test_a_session_has_its_gpus_variables_and_folder_and_only_its_owner_gets_in(lab, slurm):
    variables = {"PATH": path_with_jupyter(slurm.work), "HOME": str(slurm.work), "FLAVOUR": "mint"}
    job = lab.submit(
        lab.alice, gpus=2, command="", session="jupyter", environment=variables, working_directory="/usr"
    )
    lab.until(lambda: way_in(actor=lab.alice, job=job).link)
    way = way_in(actor=lab.alice, job=job)
    typed = "echo 'echo $FLAVOUR $PWD $CUDA_VISIBLE_DEVICES' | " + way.entrance.shell_command.replace(
        " --pty", ""
    )

    assert slurm.run("sh", "-c", typed, user=ALICE) == "mint /usr 0,1"
    assert "Access/permission denied" in slurm.run("sh", "-c", typed, user=BOB, check=False)
    enter = shlex.split(way.entrance.shell_command)[-1]
    assert "Permission denied" in slurm.run("sh", enter, user=BOB, check=False)
    assert (status_of(way.link), status_of(way.link, with_token=False)) == (200, 403)
    job_id = job.runs.get().engine_run.partition("@")[0]
    shown = [
        slurm.run("scontrol", "--details", "show", "job", job_id),
        slurm.run("scontrol", "write", "batch_script", job_id, "-"),
        all_arguments(),
    ]
    assert way.link.partition("token=")[2] not in str(shown)
