"""Funded use over a sliding window, kept exactly as runs start and end."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, replace

from scheduling.planner.snapshot import Account, AccountId, UserId


@dataclass(slots=True)
class _Meter:
    """GPU-seconds in the window, as a straight line in time: `base + slope * time`."""

    base: int = 0
    slope: int = 0

    def bend(self, time: int, gpus: int) -> None:
        self.slope += gpus
        self.base -= gpus * time


class Usage:
    """Carries accounts forward from the figures that they had at `start`.

    When their earlier use happened is not known, so it leaves the window evenly.
    """

    def __init__(self, accounts: Iterable[Account], start: int, window_s: int) -> None:
        self._accounts = {account.id: account for account in accounts}
        self._start = start
        self._window_s = window_s
        self._meters = {account_id: _Meter() for account_id in self._accounts}
        self._member_meters: dict[AccountId, dict[UserId, _Meter]] = {id_: {} for id_ in self._accounts}
        # Everything charged since the start, for the projects that have a balance to spend.
        self._charged = {a.id: _Meter() for a in self._accounts.values() if a.free_balance is not None}
        # Each change of holdings comes back, reversed, when the window's far edge passes over it.
        self._echoes: deque[tuple[int, list[_Meter], int]] = deque()

    def hold(self, time: int, project: AccountId, member: UserId, gpus: int) -> None:
        """From `time` on, the member holds `gpus` more funded GPUs, or fewer if negative."""
        self._bend(time, project, [self._member_meters[project].setdefault(member, _Meter())], gpus)
        if project in self._charged:
            self._charged[project].bend(time, gpus)

    def book(self, time: int, project: AccountId, gpus: int) -> None:
        """As `hold`, for a booking: it is paid for already, and is no member's."""
        self._bend(time, project, [], gpus)

    def _bend(self, time: int, project: AccountId, meters: list[_Meter], gpus: int) -> None:
        account_id: AccountId | None = project
        while account_id is not None:
            meters.append(self._meters[account_id])
            account_id = self._accounts[account_id].parent
        for meter in meters:
            meter.bend(time, gpus)
        self._echoes.append((time + self._window_s, meters, -gpus))

    def reweigh(self, account: AccountId, weight: float) -> None:
        self._accounts[account] = replace(self._accounts[account], weight=weight)

    def charged(self, project: AccountId, now: int) -> int:
        meter = self._charged[project]
        return meter.base + meter.slope * now

    def accounts(self, now: int, free_balances: dict[AccountId, int]) -> list[Account]:
        while self._echoes and self._echoes[0][0] <= now:
            time, meters, gpus = self._echoes.popleft()
            for meter in meters:
                meter.bend(time, gpus)
        still_in_window = max(0.0, 1 - (now - self._start) / self._window_s)
        return [
            self._account(account, now, still_in_window, free_balances.get(account.id))
            for account in self._accounts.values()
        ]

    def _account(self, first: Account, now: int, still_in_window: float, balance: int | None) -> Account:
        meter = self._meters[first.id]
        used = meter.base + meter.slope * now + round(first.used * still_in_window)
        by_member = {user: m.base + m.slope * now for user, m in self._member_meters[first.id].items()}
        for user, earlier in first.used_by_member.items():
            by_member[user] = by_member.get(user, 0) + round(earlier * still_in_window)
        entitled = first.weight * self._window_s
        if first.entitled:
            entitled += (first.entitled - entitled) * still_in_window
        return Account(first.id, first.parent, first.weight, used, entitled, balance, by_member)
