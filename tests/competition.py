"""One story, told on each engine by each way in, with the real portal's processes.

alice takes both nodes, which is twice her share, and bob asks for his half. While he waits, the engine and
the portal are each restarted. She is preempted after her slice, he runs, and she resumes from what she saved.
"""

from datetime import datetime

from tests.waiting import wait_for

SLICE_S = 20
# Each rank saves on its notice, and ends soon once it finds what it saved.
TRAINING = """
if [ -e {saved} ]; then echo resumed; sleep 2; exit 0; fi
trap 'touch {saved}; exit 0' TERM
echo ready
for _ in $(seq 3000); do sleep 0.1; done
"""
EVALUATION = "sleep 3"
PATIENCE_S = 180


def through_the_portal(lab, **details):
    """Functions that submit each job, and return its id."""
    training = TRAINING.format(saved='"$GPUPORTAL_CHECKPOINT_DIR/$PET_NODE_RANK"')
    details |= {"slice": f"{SLICE_S}s", "grace": "10s"}
    return {
        "submit_training": lambda: lab.submit("alice", gpus=lab.gpus, command=training, **details),
        "submit_evaluation": lambda: lab.submit("bob", gpus=lab.gpus // 2, command=EVALUATION, **details),
    }


def compete(lab, *, submit_training, submit_evaluation, stop_engine, start_engine):
    """Return all three runs, once the ledger has been checked against them."""

    def log(run):
        return lab.get(f"jobs/{training}/log/?run={run}")["text"]

    training = submit_training()
    wait_for(lambda: lab.runs(training) and lab.runs(training)[0]["attach_command"], PATIENCE_S)
    wait_for(lambda: "ready" in log(1))
    evaluation = submit_evaluation()

    stop_engine()
    wait_for(lambda: lab.get("clusters/h100/")["error"], PATIENCE_S)
    assert lab.state(training) == "running"
    start_engine()
    lab.portal.restart()
    wait_for(lambda: lab.state(training) == lab.state(evaluation) == "finished", PATIENCE_S)

    (preempted, resumed), (in_between,) = lab.runs(training), lab.runs(evaluation)
    assert [run["phase"] for run in (preempted, in_between, resumed)] == ["preempted", "finished", "finished"]
    assert len(preempted["nodes"]) == len(resumed["nodes"]) == 2
    assert _seconds_between(preempted["started_at"], preempted["ended_at"]) >= SLICE_S
    assert _seconds_between(preempted["ended_at"], in_between["started_at"]) >= 0
    assert _seconds_between(in_between["ended_at"], resumed["started_at"]) >= 0
    assert "resumed" in log(2)

    for project, runs in (("language/chat", [preempted, resumed]), ("vision", [in_between])):
        assert _charged(lab, project) == sum(run["charged_gpu_seconds"] for run in runs) > 0
    return [preempted, in_between, resumed]


def _charged(lab, project):
    (account,) = lab.get(f"accounts/?path={project}")["results"]
    (allocation,) = lab.get(f"allocations/?account={account['id']}")["results"]
    entries = lab.get(f"ledger/?allocation={allocation['id']}")["results"]
    return -sum(entry["gpu_seconds"] for entry in entries if entry["kind"] != "grant")


def _seconds_between(earlier, later):
    return (datetime.fromisoformat(later) - datetime.fromisoformat(earlier)).total_seconds()
