"""Who used a cluster without the portal. For a watched cluster, that is all of its use."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from budgets.models import Account
from gpuportal.core import clock
from gpuportal.core.errors import Refused
from gpuportal.core.models import User
from scheduling.intake.attribution import Directory
from scheduling.models import Cluster

USUAL_DAYS = 30


@dataclass
class OutsideUse:
    # As the engine names them.
    owner: str
    account: str
    # Who that is in the portal, where it can tell.
    person: User | None = None
    project: Account | None = None
    runs: int = 0
    gpu_seconds: int = 0


def outside_use(cluster: Cluster, *, days: int = USUAL_DAYS) -> list[OutsideUse]:
    """By owner and account, the largest first."""
    now = clock.now()
    since = now - timedelta(days=days)
    runs = cluster.outside_runs.after(since).values_list("owner", "account", "gpus", "started_at", "ended_at")
    uses: dict[tuple[str, str], OutsideUse] = {}
    for owner, account, gpus, started_at, ended_at in runs.iterator():
        use = uses.setdefault((owner, account), OutsideUse(owner, account))
        use.runs += 1
        use.gpu_seconds += gpus * clock.seconds_between(max(started_at, since), ended_at or now)
    _attribute(uses.values(), Directory({owner for owner, _ in uses}))
    return sorted(uses.values(), key=lambda use: (-use.gpu_seconds, use.owner, use.account))


def _attribute(uses: Iterable[OutsideUse], directory: Directory) -> None:
    for use in uses:
        with suppress(Refused):
            use.person = directory.person(use.owner)
            use.project = directory.project(use.person, use.account)
