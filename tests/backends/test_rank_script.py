"""rank.sh by itself, as Slurm and Kubernetes run it."""

import shutil
import subprocess

import pytest

from scheduling.backends.rank import SCRIPT, RankResult, command_arguments, report_of_gang
from tests.backends.saved_url import saved_url
from tests.waiting import wait_for

TOOLS = "sh setsid mkdir sleep touch timeout find head grep cut cat sed mv rm date"


@pytest.mark.parametrize("client", ["curl", "python3", "wget"])
def test_each_change_of_the_checkpoint_folder_is_reported_with_what_the_image_has(tmp_path, client):
    if not shutil.which(client, path="/usr/bin:/bin"):
        pytest.skip(f"{client} is not installed.")
    (tools := tmp_path / "bin").mkdir()
    for name in [*TOOLS.split(), client]:
        (tools / name).symlink_to(shutil.which(name, path="/usr/bin:/bin"))
    script = SCRIPT.replace("PATH=$PATH:/usr/bin:/bin", "")
    arguments = [*command_arguments("until [ -e end ]; do sleep 0.05; done"), tmp_path, tmp_path]
    arguments += [tmp_path / name for name in ("rank", "order", "result")]

    with saved_url() as portal:
        variables = {"PATH": str(tools), "GPUPORTAL_NODE_RANK": "0", "GPUPORTAL_SAVED_URL": portal.url}
        rank = subprocess.Popen(["/bin/sh", "-c", script, "rank", *arguments], env=variables)
        try:
            wait_for((tmp_path / "rank/pid").exists)
            for saves in (1, 2):
                (tmp_path / "checkpoints/step").write_text(str(saves))
                wait_for(lambda saves=saves: len(portal.saves) == saves)
        finally:
            (tmp_path / "end").touch()
        assert rank.wait(60) == 0

    assert portal.saves == ["/saved/run-1:secret/"] * 2


def test_an_older_script_does_not_say_whether_the_signal_was_felt():
    result = RankResult.parse("exit_code=0\nended_at=1\nnoticed=yes\ndone=no\nsaved=no\n")

    report = report_of_gang({"n1": result})

    assert (report.exit_code, report.noticed, report.felt_signal) == (0, True, None)


@pytest.mark.parametrize(
    ("ranks", "gang"), [((False, False), False), ((False, None), None), ((None, True), True)]
)
def test_a_gang_felt_the_signal_if_any_rank_did(ranks, gang):
    results = {f"n{rank}": RankResult(felt_signal=felt) for rank, felt in enumerate(ranks)}

    assert report_of_gang(results).felt_signal is gang
