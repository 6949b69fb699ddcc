"""An edit while jobs wait, on a real portal with any backend."""

from gpuportal.client import Portal
from tests.code_versions.project import Project
from tests.waiting import wait_for

SAVES = "trap 'exit 0' TERM; . ./step.sh; [ $GPUPORTAL_RUN = 2 ] || { echo ready; sleep 100 & wait; }"


def edit_between_runs(lab, folder, **options):
    """`folder` is one that the nodes see. Each job runs, is preempted, and runs again after an edit."""
    project = Project(folder)
    project.write({"step.sh": "echo old $(cat data/set.csv)\n"})
    login = lab.environment_of("alice")
    with Portal(login["GPUPORTAL_URL"], login["GPUPORTAL_TOKEN"]) as portal:
        options |= {"working_directory": folder, "clean_env": True, "resumable": True, "slice": "1h"}
        plain = portal.submit(SAVES, **options)
        frozen = portal.submit(SAVES, snapshot=True, gpus=2, gpus_per_node=1, **options)
        for job in (plain, frozen):
            for rank in range(job.gpus):
                wait_for(
                    lambda job=job, rank=rank: job.refresh().run_count and "ready" in job.logs(rank=rank), 120
                )
        project.write({"step.sh": "echo new $(cat data/set.csv)\n"})
        for job in (plain, frozen):
            portal.post(f"jobs/{job.id}/drill/")

        changed = "GPU Portal: The code had changed since the submission: step.sh."
        assert list(plain.wait(180).logs(run=2)) == [changed, "new rows"]
        assert [run.code.changed for run in plain.runs()] == [False, True]
        assert [list(frozen.wait(180).logs(run=2, rank=rank))[1:] for rank in (0, 1)] == [["old rows"]] * 2
        assert [run.code.sentence for run in frozen.runs()] == ["It ran from the snapshot."] * 2
