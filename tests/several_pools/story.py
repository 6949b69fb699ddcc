"""On a real portal: a job spills into its second pool, is preempted, and resumes in its first."""

from tests.competition import PATIENCE_S
from tests.waiting import wait_for

TRAINING = """
saved="$GPUPORTAL_CHECKPOINT_DIR/saved"
if [ -e "$saved" ]; then echo resumed; sleep 2; exit 0; fi
trap 'touch "$saved"; exit 0' TERM
echo ready
for _ in $(seq 3000); do sleep 0.1; done
"""


def add_second_pool(lab, backend, options):
    cluster = {"name": "a100", "pool": "a100", "backend": backend, "options": options, "governed": True}
    lab.post("director", "clusters/", cluster)
    days = {name: lab.get("allocations/")["results"][0][name] for name in ("first_day", "last_day")}
    lab.post("director", "allocations/", {"account": "vision", "pool": "a100", "gpu_hours": 720} | days)


def move_between_pools(lab, **details):
    def log(run):
        return lab.get(f"jobs/{job}/log/?run={run}")["text"]

    filler = lab.submit("bob", gpus=lab.gpus, command="sleep 600", slice="1h", **details)
    wait_for(lambda: lab.state(filler) == "running", PATIENCE_S)
    job = lab.submit("bob", pool="h100,a100", command=TRAINING, slice="1h", **details)
    wait_for(lambda: lab.runs(job) and "ready" in log(1), PATIENCE_S)
    lab.post("bob", f"jobs/{filler}/cancel/")
    wait_for(lambda: lab.state(filler) == "cancelled", PATIENCE_S)
    lab.post("bob", f"jobs/{job}/drill/")
    wait_for(lambda: lab.state(job) == "finished", PATIENCE_S)

    assert [(run["pool"], run["phase"]) for run in lab.runs(job)] == [
        ("a100", "preempted"),
        ("h100", "finished"),
    ]
    assert "resumed" in log(2)
    assert lab.portal.manage("verify") == "The books add up.\n"
