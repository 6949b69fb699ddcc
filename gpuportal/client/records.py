"""The API's answers as objects. tests/client/test_types.py compares them with its schema.

A field that they do not know is ignored, and a state is any text, so that a newer portal can add to both.
"""

from datetime import date, datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import msgspec

from gpuportal import __version__
from gpuportal.core.lib.durations import HOUR

from .connection import Connection, Json
from .errors import PortalError

if TYPE_CHECKING:
    from typing_extensions import Self


class Record(msgspec.Struct, kw_only=True):
    # The whole answer, with what has no attribute.
    raw: Json

    @classmethod
    def from_answer(cls, answer: Json, **own: Any) -> "Self":
        try:
            return msgspec.convert(answer | {"raw": answer, **own}, cls)
        except msgspec.ValidationError as error:
            raise PortalError(
                f"gpuportal {__version__} cannot read this portal's {cls.__name__}: {error}. "
                "Install the portal's own version."
            ) from None

    def __repr__(self) -> str:
        shown = (name for name in self.__struct_fields__ if name not in ("raw", "_portal"))
        return f"{type(self).__name__}({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"


class Handle(Record, kw_only=True):
    """A record with methods. Its fields are as the portal last gave them, and each method renews them."""

    id: int
    _portal: Connection

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Handle) and self._address == other._address

    def __hash__(self) -> int:
        return hash(self._address)

    @property
    def _address(self) -> tuple[str, str]:
        return self._portal.url, self._route

    @property
    def _route(self) -> str:
        raise NotImplementedError

    def refresh(self) -> "Self":
        return self._renew(self._portal.get(self._route))

    def _act(self, verb: str, body: Json | None = None) -> "Self":
        return self._renew(self._portal.post(f"{self._route}{verb}/", body))

    def _renew(self, answer: Json) -> "Self":
        renewed = self.from_answer(self.raw | answer, _portal=self._portal)
        for name in self.__struct_fields__:
            setattr(self, name, getattr(renewed, name))
        return self


class Money(msgspec.Struct):
    amount: Decimal
    currency: str

    def __str__(self) -> str:
        return f"{self.currency} {self.amount:,}"


class Outlook(msgspec.Struct):
    """When a job should start."""

    # The earliest that is likely, and the latest unless later jobs go first. None if not known.
    starts_at: datetime | None
    latest_at: datetime | None
    no_date_because: str


class PoolWait(msgspec.Struct):
    """Why a job is in one pool's queue."""

    sentence: str
    place: int | None
    promised_at: datetime | None
    outlook: Outlook | None
    # None unless it waits for GPUs in several.
    pool: str | None


class Wait(PoolWait):
    """Why a job is in the queue. With several pools, it is about the one that should start it first."""

    by_pool: list[PoolWait]


class Code(Record):
    """What a job was submitted with."""

    id: int
    sentence: str
    # Empty outside git, and before a repository's first commit.
    commit: str
    branch: str
    # Those that differ from the commit: the first few, and how many.
    edited_files: list[str]
    edited_count: int
    diff_is_cut: bool
    is_snapshot: bool


class RunCode(msgspec.Struct):
    """What a run found as it began."""

    sentence: str
    # None if that is not known.
    changed: bool | None
    commit: str
    files: list[str]


class Run(Record):
    """One stretch of a job on GPUs."""

    number: int
    phase: str
    funded: bool
    pool: str
    cluster: str
    # How many GPUs on each, rank 0 first.
    nodes: dict[str, int]
    started_at: datetime
    # Until when it is protected, and once it has had its notice, when it is killed.
    slice_ends_at: datetime
    kill_at: datetime | None
    ended_at: datetime | None
    saved_at: datetime | None
    exit_code: int | None
    charged_gpu_seconds: int
    refunded_gpu_seconds: int
    why_started: str
    why_stopped: str
    # None if nothing is known of it, or you may not read the job's command.
    code: RunCode | None = None
    # Of the charge. None without a price.
    cost: Money | None = None
    # The booking that it runs in or ended in, and what bookings have paid for it. That is not charged.
    booking: int | None = None
    booked_gpu_seconds: int = 0


class PoolQuote(msgspec.Struct):
    """A quote's part for one of several pools."""

    pool: str
    free_gpu_seconds: int
    covered: bool
    outlook: Outlook | None
    cost: Money | None = None


class Quote(Record):
    """What a job would cost, and when it would start."""

    gpus: int
    funded: bool
    uninterrupted: bool
    protected_for: str
    # For all of `protected_for`.
    slice_gpu_seconds: int
    free_gpu_seconds: int
    # If not, it would run as spare.
    covered: bool
    warning: str
    outlook: Outlook | None
    # Of several, the one that would start it first. The fields above are for that one.
    pool: str
    by_pool: list[PoolQuote]
    # Of `slice_gpu_seconds`. None if it is spare, or without a price.
    cost: Money | None = None
    # The booking that it would run in now, at no further cost.
    booking: int | None = None
    booking_note: str = ""


class Budget(Record):
    """An allocation: GPU-hours for an account, in one pool, for a period."""

    id: int
    account_path: str
    pool: str
    # upcoming, active, spent or ended
    state: str
    first_day: date
    last_day: date
    # In GPUs.
    weight: float
    granted_gpu_seconds: int
    used_gpu_seconds: int
    left_gpu_seconds: int

    @property
    def granted_gpu_hours(self) -> float:
        return self.granted_gpu_seconds / HOUR

    @property
    def used_gpu_hours(self) -> float:
        return self.used_gpu_seconds / HOUR

    @property
    def left_gpu_hours(self) -> float:
        return self.left_gpu_seconds / HOUR


class Price(Record):
    """It holds from its first day until the pool's next."""

    id: int
    pool: str
    first_day: date
    per_gpu_hour: Decimal
    currency: str


class StatementLine(msgspec.Struct):
    """One allocation's use in one month, under one code and at one price."""

    # Such as 2027-03. If that is before the statement's month, the line is a correction.
    used_in: str
    account_path: str
    allocation: int
    pool: str
    funding_code: str
    gpu_seconds: int
    per_gpu_hour: Decimal | None
    amount: Decimal
    currency: str


class Subtotal(msgspec.Struct):
    name: str
    gpu_seconds: int
    totals: list[Money]


class MonthlyStatement(Record):
    month: str
    account_name: str
    # None while it can still change.
    closed_at: datetime | None
    gpu_seconds: int
    # One, unless a correction is in a currency that the lab had before.
    totals: list[Money]
    by_code: list[Subtotal]
    by_account: list[Subtotal]
    lines: list[StatementLine]


class WayIn(Record, kw_only=True):
    """How to get into a session."""

    # waiting, starting, ready or ended. The rest is empty unless it is ready.
    stage: str
    # Jupyter's, which works while the tunnel is open.
    link: str
    tunnel_command: str
    shell_command: str
    # The same through ssh, for a machine without srun.
    remote_shell_command: str
    # The commands need KUBECONFIG to name a file that holds `job.kubeconfig()` as JSON.
    needs_kubeconfig: bool
