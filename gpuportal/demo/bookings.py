"""The made-up lab's bookings: one under way, one to come, and one that waits for a decision."""

from datetime import timedelta

from django.utils import timezone

from budgets.models import Account, Pool, Request
from gpuportal.core import clock
from gpuportal.core.models import User
from scheduling.services.bookings.asking import ask_for_booking
from scheduling.services.bookings.deciding import approve_booking

from . import cast


def add_bookings(everyone: dict[str, User], tree: dict[str, Account], pool: Pool) -> None:
    def ask(username: str, path: str, gpus: int, *, in_days: int, hours: int, purpose: str) -> Request:
        morning = clock.start_of(timezone.localdate() + timedelta(days=in_days)) + timedelta(hours=9)
        start = morning if in_days else clock.now()
        return ask_for_booking(
            actor=everyone[username],
            project=tree[path],
            pool=pool,
            gpus=gpus,
            starts_at=start,
            ends_at=start + timedelta(hours=hours),
            purpose=purpose,
            whole_nodes=gpus % cast.GPUS_PER_NODE == 0,
        )

    # The project's regular jobs run in the first.
    for request in (
        ask(
            "researcher",
            "language/reasoning",
            4,
            in_days=0,
            hours=72,
            purpose="The last proofs for the paper.",
        ),
        ask("ada", "language/pretraining", 8, in_days=2, hours=9, purpose="A timed run on a whole node."),
    ):
        approve_booking(actor=everyone["manager"], request=request)
    ask("dev", "vision/video", 8, in_days=5, hours=24, purpose="Final runs, the day before the deadline.")
