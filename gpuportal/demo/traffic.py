"""Keeps the made-up lab busy: heavy projects fill the pool, and light ones keep asking for their share."""

from dataclasses import dataclass
from datetime import timedelta

from django.db import transaction

from budgets.models import Account, Pool
from gpuportal.core import clock
from gpuportal.core.models import User
from scheduling.models import Job
from scheduling.services.jobs import submit_job

from . import cast

SLICE_S = 20
GRACE_S = 5
# Between one of a light project's jobs and its next, so that whoever yielded gets to resume.
PAUSE = timedelta(seconds=25)
# Their made-up samples get these two flagged.
PARKED_JOB = "notebook"
UNDERUSED_JOB = "policy"


@dataclass(frozen=True)
class Regular:
    """A job that is submitted again whenever it has ended."""

    name: str
    username: str
    project: str
    built_in: str
    gpus: int
    funded: bool = True


HEAVY = [
    Regular("base-7b", "ada", "language/pretraining", "pretrain", 8),
    Regular("base-1b", "ben", "language/pretraining", "pretrain", 4),
    Regular("clips-long", "dev", "vision/video", "pretrain", 8),
    Regular("clips-short", "dev", "vision/video", "fine-tune", 4),
    Regular(UNDERUSED_JOB, "gus", "robotics/grasping", "pretrain", 4),
    Regular("proof-search", "researcher", "language/reasoning", "pretrain", 2),
    Regular(PARKED_JOB, "researcher", "vision/depth", "pretrain", 1),
    Regular("lr-sweep", "researcher", "vision/depth", "fine-tune", 2, funded=False),
]
LIGHT = [
    Regular("maths-eval", "cleo", "language/reasoning", "evaluate", 3),
    Regular("indoor-eval", "eve", "vision/depth", "evaluate", 2),
]


def submit_regulars() -> None:
    pool = Pool.objects.get(name=cast.POOL)
    for regular in HEAVY:
        _submit_if_due(regular, pool, pause=timedelta())
    # The light ones arrive once the pool is full, so that someone has to yield to them.
    if pool.jobs.filter(state=Job.State.RUNNING).exists():
        for regular in LIGHT:
            _submit_if_due(regular, pool, pause=PAUSE)


@transaction.atomic
def _submit_if_due(regular: Regular, pool: Pool, *, pause: timedelta) -> None:
    owner = User.objects.select_for_update(no_key=True).get(username=regular.username)
    last = owner.jobs.filter(name=regular.name).order_by("id").last()
    if last and (last.ended_at is None or last.ended_at > clock.now() - pause):
        return
    # A visitor may have moved or archived the project, or taken the person out of it.
    project = Account.objects.filter(path=regular.project, memberships__user=owner, archived_at=None).first()
    if project:
        submit_job(
            actor=owner,
            project=project,
            pool=pool,
            name=regular.name,
            built_in=regular.built_in,
            gpus=regular.gpus,
            slice_s=SLICE_S,
            grace_s=GRACE_S,
            funded=regular.funded,
        )
