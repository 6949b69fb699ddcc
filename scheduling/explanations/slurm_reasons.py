"""What Slurm's own reasons for a wait mean. The manual page of squeue has the rest."""

_MEANINGS = {
    "None": "Slurm has not looked at it yet.",
    "Resources": "It is next, and waits for room.",
    "Priority": "Jobs of a higher priority go first.",
    "Dependency": "It waits for another job.",
    "DependencyNeverSatisfied": "Its dependency can never be met.",
    "BeginTime": "Its earliest start has not come.",
    "JobHeldUser": "It is on hold.",
    "JobHeldAdmin": "An administrator holds it.",
    "JobArrayTaskLimit": "Its array runs only so many tasks at a time.",
    "ReqNodeNotAvail": "A node that it needs is down, drained or reserved.",
    "Reservation": "Its reservation has no room, or has not begun.",
    "Licenses": "It waits for a licence.",
}
_MEANINGS_OF_PREFIXES = {
    "Assoc": "A limit of its account or its owner keeps it waiting.",
    "QOS": "A limit of its QOS keeps it waiting.",
    "Partition": "The partition is closed, or its limits do not allow this job.",
}


def meaning_of(reason: str) -> str:
    by_prefix = (meaning for prefix, meaning in _MEANINGS_OF_PREFIXES.items() if reason.startswith(prefix))
    return _MEANINGS.get(reason) or next(by_prefix, "")
