"""The jobs that governing would refuse or run only as spare, by cause and then by person."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from scheduling.backends.submissions import Submission
from scheduling.intake.rehearsal import Cause, Rehearsal, Verdict
from scheduling.models import Cluster
from scheduling.sacct.runs import PastRuns

MOST_CASES = 200
WHEN = ("waiting", "running", "past")


class Advice(NamedTuple):
    outcome: str
    title: str
    mend: str
    # The page on which to do it.
    route: str = ""


ADVICE = {
    Cause.PERSON: Advice(
        "refused",
        "The portal does not know the owner",
        "Add each person, or set the Unix account of one who is there.",
        "people",
    ),
    Cause.PROJECT: Advice(
        "refused",
        "The owner is not in the project",
        "Add them to the project that the account stands for, or have them choose a default project.",
        "tree",
    ),
    Cause.REQUEST: Advice(
        "refused",
        "The portal cannot plan what the job asks for",
        "Have the owner change the script as the reason says, or raise the pool's limit that it names.",
        "rules",
    ),
    Cause.SIZE: Advice(
        "refused",
        "The job could never fit",
        "Have the owner ask for less, or for nodes that the partition has.",
    ),
    Cause.QUEUE_LENGTH: Advice(
        "refused",
        "The owner has too many jobs waiting",
        "Nothing need be done. Each is taken in when its owner's queue is shorter.",
    ),
    Cause.NO_HOURS: Advice(
        "spare",
        "The project has too few hours",
        "Grant the project an allocation in this pool, or its jobs are the first to be preempted.",
        "allocations",
    ),
    Cause.ASKED_FOR_SPARE: Advice(
        "spare",
        "The job asks to be spare",
        "If that is not meant, have the owner take the word out of --comment.",
    ),
}


def judge(
    cluster: Cluster,
    rehearsal: Rehearsal,
    today: Sequence[Submission],
    past: PastRuns,
    now: datetime,
    *,
    kept_short: set[str],
) -> dict[str, Any]:
    """The fields `judged`, `causes` and `clear_accounts` of a `Readiness`."""
    judged: Counter[str] = Counter()
    counts: dict[tuple[Verdict, str, str], Counter[str]] = defaultdict(Counter)
    examples: dict[tuple[Verdict, str, str], str] = {}
    taken_in = set(cluster.jobs.filter(in_engine=True).values_list("submission_id", flat=True))
    for when, job in _jobs(today, past, now):
        verdict = rehearsal.verdict(job, joins_queue=when == "waiting" and job.id not in taken_in)
        default = None if job.account else rehearsal.project_of(job.unix_account, "", job.billed_to)
        case = verdict, job.unix_account, default.engine_account if default else job.account
        judged[when] += 1
        counts[case][when] += 1
        examples.setdefault(case, job.id)

    cases = defaultdict(list)
    for case in sorted(counts, key=lambda case: [-counts[case][when] for when in WHEN]):
        verdict, owner, account = case
        facts = {"owner": owner, "account": account, "reason": verdict.reason, "example": examples[case]}
        cases[verdict.cause].append(facts | {when: counts[case][when] for when in WHEN})
    troubled = {
        account for verdict, _, account in counts if verdict.cause not in (None, Cause.ASKED_FOR_SPARE)
    }
    return {
        "judged": {when: judged[when] for when in WHEN},
        "causes": [_summary(cause, cases[cause]) for cause in Cause if cause in cases],
        "clear_accounts": sorted({account for *_, account in counts if account} - troubled - kept_short),
    }


def with_advice(causes: Sequence[dict[str, Any]] | None) -> list[dict[str, Any]]:
    return [cause | ADVICE[cause["kind"]]._asdict() for cause in causes or ()]


def _jobs(today: Sequence[Submission], past: PastRuns, now: datetime) -> Iterator[tuple[str, Submission]]:
    for job in today:
        yield "running" if job.is_running else "waiting", job
    in_queue = {job.id for job in today}
    for run, number in past.numbered():
        if number == 1 and run.job_id not in in_queue:
            yield (
                "past",
                Submission(
                    run.job_id, "", run.user, run.account, now, run.gpus, time_limit_s=run.time_limit_s
                ),
            )


def _summary(cause: Cause, cases: Sequence[dict[str, Any]]) -> dict[str, Any]:
    return {
        "kind": cause,
        "people": len({case["owner"] for case in cases}),
        **{when: sum(case[when] for case in cases) for when in WHEN},
        "cases": cases[:MOST_CASES],
        "more_cases": max(0, len(cases) - MOST_CASES),
    }
