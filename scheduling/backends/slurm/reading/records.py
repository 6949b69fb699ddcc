"""Slurm's records of jobs: from its queue, and from its history for those that have left the queue."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from scheduling.backends.slurm.commands import Commands
from scheduling.backends.slurm.marks import Mark
from scheduling.backends.stamps import Stamp

from . import fields

PENDING = "PENDING"
# In these a job holds its GPUs.
HOLDING = (
    "COMPLETING",
    "CONFIGURING",
    "RUNNING",
    "SUSPENDED",
    "STOPPED",
    "SIGNALING",
    "STAGE_OUT",
    "RESIZING",
)
# squeue's text, and Slurm 22's JSON, name these in place of PENDING.
_ALSO_PENDING = ("REQUEUE_HOLD", "REQUEUE_FED", "SPECIAL_EXIT", "RESV_DEL_HOLD", "REQUEUED", "EXPEDITING")
_HISTORY_FIELDS = (
    *("JobIDRaw", "JobID", "User", "Partition", "State", "Submit", "Start", "End", "ExitCode"),
    *("NodeList", "AllocTRES", "AdminComment", "Account", "JobName"),
)

# What is used of a job's JSON. The rest is dropped, since the queue stays in memory.
JOB_FIELDS = """
    job_id name user_name account partition job_state state_reason state_description admin_comment comment
    priority batch_flag batch_host requeue restart_cnt exit_code failed_node dependency command
    current_working_directory standard_output submit_time eligible_time start_time end_time time_limit
    deadline array_job_id array_task_id array_task_string array_max_tasks nodes required_nodes
    excluded_nodes features cpus tasks tasks_per_node minimum_cpus_per_node memory_per_node
    memory_per_cpu memory_per_tres cpus_per_tres tres_per_job tres_per_node tres_per_task tres_per_socket
    tres_req_str tres_alloc_str gres_detail qos licenses resv_name
"""
_JOB_FIELDS = JOB_FIELDS.split()


@dataclass(frozen=True)
class Record:
    """A job since it was submitted or last requeued."""

    raw_id: str
    # With its task, for a part of an array. Tasks that have not been split off share one record.
    id: str
    name: str
    owner: str
    account: str
    partition: str
    state: str
    mark: Mark
    submitted_at: datetime
    # None until it has been given nodes.
    started_at: datetime | None
    ended_at: datetime | None
    exit_code: int
    nodes: Sequence[str]
    # Such as "cpu=6,mem=4G,gres/gpu=4".
    resources: str
    # Only while it holds them.
    gpu_indices: Mapping[str, Sequence[int]] = field(default_factory=dict)
    # Its JOB_FIELDS. Empty for a record from the history.
    details: Mapping[str, Any] = field(default_factory=dict)

    @property
    def unsplit_tasks(self) -> str:
        """Such as 3-9, if it stands for several tasks of an array."""
        return self.details["array_task_string"].partition("%")[0]

    @property
    def address(self) -> str:
        """For scontrol. An array's own id would reach its running tasks too."""
        return f"{self.raw_id}_[{self.unsplit_tasks}]" if self.unsplit_tasks else self.id

    @property
    def partitions(self) -> list[str]:
        """Those that it may run in, the preferred first. An administrator can move it elsewhere."""
        now, listed = self.partition.split(","), self.mark.partitions
        return list(dict.fromkeys(listed if set(now) <= set(listed) else now))

    @property
    def run_name(self) -> str:
        """A job keeps its id when it is requeued, so its start tells its runs apart."""
        return f"{self.raw_id}@{int(self.started_at.timestamp())}" if self.started_at else ""

    @property
    def stamp(self) -> Stamp:
        """The history does not count restarts, so there it seems never to have been requeued."""
        return Stamp.of(self.submitted_at, bool(self.details.get("restart_cnt")), self.owner)

    @property
    def is_in_queue(self) -> bool:
        return self.state == PENDING or self.state in HOLDING

    @property
    def ends_by(self) -> datetime | None:
        """Slurm gives a job without a time limit an end too, a year ahead."""
        has_limit = self.state in HOLDING and fields.number(self.details.get("time_limit"))
        return fields.moment(self.details["end_time"]) if has_limit else None

    @property
    def is_held(self) -> bool:
        return fields.number(self.details["priority"]) == 0

    @property
    def reason(self) -> str:
        return self.details["state_reason"]

    @property
    def restarts(self) -> int:
        return self.details["restart_cnt"]

    @property
    def is_requeueable(self) -> bool:
        # srun and salloc say that they are, and are not.
        return bool(self.details.get("requeue") and self.details.get("batch_flag"))


def plain_state(state: str) -> str:
    return PENDING if state in _ALSO_PENDING else state


def read_queue(commands: Commands) -> list[Record]:
    return [from_queue(job) for job in commands.json("squeue", "--all", "--states=all")["jobs"]]


def from_queue(job: Mapping[str, Any]) -> Record:
    states = fields.words(job["job_state"])
    state = plain_state(next((holding for holding in HOLDING if holding in states), states[0]))
    # Slurm 22 forgets that it preempted a job which leaves within the partition's GraceTime.
    preempted_at = fields.number(job.get("preempt_time"))
    if state in ("COMPLETED", "FAILED") and preempted_at and preempted_at >= fields.number(job["start_time"]):
        state = "PREEMPTED"
    nodes = fields.node_names(job["nodes"]) if state != PENDING else []
    raw_id, task = str(job["job_id"]), job["array_task_id"]
    return Record(
        raw_id=raw_id,
        id=f"{fields.number(job['array_job_id'])}_{fields.number(task)}" if fields.is_set(task) else raw_id,
        name=job["name"],
        owner=job["user_name"],
        account=job["account"],
        partition=job["partition"],
        state=state,
        mark=Mark.parse(job["admin_comment"]),
        submitted_at=fields.moment(job["submit_time"]) or fields.EPOCH,
        started_at=fields.moment(job["start_time"]) if nodes else None,
        ended_at=None if state == PENDING or state in HOLDING else fields.moment(job["end_time"]),
        exit_code=fields.exit_code(job["exit_code"]),
        nodes=nodes,
        resources=job["tres_alloc_str"],
        gpu_indices=dict(zip(nodes, map(fields.gpu_indices, job["gres_detail"]), strict=False)),
        details={name: job[name] for name in _JOB_FIELDS if name in job},
    )


def read_history(commands: Commands, since: datetime) -> list[Record]:
    """Every job that has ended since then, once for each of its runs. Those that never ran come last."""
    # A relative time, so that no time zone comes into it.
    seconds_ago = max(0, int((datetime.now(since.tzinfo) - since).total_seconds()))
    options = ["--allusers", "--allocations", "--duplicates", f"--starttime=now-{seconds_ago}"]
    records = map(_from_history, commands.rows("sacct", *options, fields=_HISTORY_FIELDS))
    ended = [record for record in records if record.ended_at]
    return sorted(ended, key=lambda record: (not record.started_at, record.started_at or fields.EPOCH))


def _from_history(row: Mapping[str, str]) -> Record:
    nodes = [] if row["NodeList"] == "None assigned" else fields.node_names(row["NodeList"])
    return Record(
        raw_id=row["JobIDRaw"],
        id=row["JobID"],
        name=row["JobName"],
        owner=row["User"],
        account=row["Account"],
        partition=row["Partition"],
        state=row["State"].split()[0],  # "CANCELLED by 1000"
        mark=Mark.parse(row["AdminComment"]),
        submitted_at=fields.moment(row["Submit"]) or fields.EPOCH,
        started_at=fields.moment(row["Start"]) if nodes else None,
        ended_at=fields.moment(row["End"]),
        exit_code=fields.exit_code(row["ExitCode"]),
        nodes=nodes,
        resources=row["AllocTRES"],
    )
