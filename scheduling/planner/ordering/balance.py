"""The balance that a funded job must have before it starts (rule 6)."""

from scheduling.planner.snapshot import Job

from .shares import Share


def slice_cost(job: Job) -> int:
    return job.gpus * ((job.covered_s or job.slice_s) + job.grace_s)


def is_funded(job: Job, project: Share) -> bool:
    return job.funded and slice_cost(job) <= project.balance
