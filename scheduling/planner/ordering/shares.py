"""The account tree during a pass: what each account holds, its standing, and its share (rule 2)."""

from collections.abc import Iterable
from math import inf

from scheduling.planner.decisions import ShareFigures
from scheduling.planner.snapshot import Account, AccountId, UserId


class Share:
    """An account's running totals. They include everything below it."""

    __slots__ = (
        "balance",
        "entitled",
        "held",
        "id",
        "lineage",
        "siblings",
        "standing",
        "use",
        "use_by_member",
        "weight",
    )

    def __init__(self, account: Account, window_s: int) -> None:
        self.id = account.id
        # From the top of the tree down to this account.
        self.lineage: tuple[Share, ...] = ()
        # The children of its parent, itself included.
        self.siblings: list[Share] = []
        self.reset(account, window_s)

    def reset(self, account: Account, window_s: int) -> None:
        # Round off float error: a scaled weight can fall just below the whole number that it stands for.
        self.weight = round(account.weight, 9)
        self.entitled = account.entitled or account.weight * window_s
        self.balance = inf if account.free_balance is None else account.free_balance
        self.held = 0
        # Past use, and the slices that are running or about to.
        self.use = account.used
        self.use_by_member = dict(account.used_by_member)
        self.standing = self._standing()

    @property
    def parent(self) -> "Share | None":
        return self.lineage[-2] if len(self.lineage) > 1 else None

    def _standing(self) -> float:
        return self.use / self.entitled if self.weight > 0 else inf

    def is_within(self, asking: int = 0) -> bool:
        return self.standing <= 1 and self.held + asking <= self.weight

    def is_within_at_every_level(self, asking: int = 0) -> bool:
        return all(share.is_within(asking) for share in self.lineage)

    def is_short(self, asking: int) -> bool:
        """Whether the weight covers the GPUs asked for: all of them or, at a standing up to 1, some."""
        return self.held + asking <= self.weight or (self.standing <= 1 and self.held < self.weight)

    def surplus_for(self, rival: "Share", asking: int) -> float:
        """How many of this account's GPUs are open to the rival's ordinary claims (0 or less: none).

        Normally those above its weight. All of them if its standing is above 1 and the rival is short.
        """
        return inf if self.standing > 1 and rival.is_short(asking) else self.held - self.weight

    def rank(self, asking: int) -> tuple[bool, bool, float]:
        """The sort key among siblings: within the share first, then short, then the lowest standing."""
        return not self.is_within(asking), not self.is_short(asking), self.standing

    def use_of(self, member: UserId) -> int:
        return self.use_by_member.get(member, 0)

    def add(self, gpus: int, use: int = 0) -> None:
        """Counts GPUs, and GPU-seconds still to come, for this project and the accounts above it."""
        for share in self.lineage:
            share.held += gpus
            share.use += use
            share.standing = share._standing()

    def add_use_of(self, member: UserId, use: int) -> None:
        self.use_by_member[member] = self.use_of(member) + use

    def figures(self, asking: int = 0) -> ShareFigures:
        return ShareFigures(self.id, self.weight, self.held + asking, self.standing, self.is_within(asking))


def build_tree(accounts: Iterable[Account], window_s: int) -> dict[AccountId, Share]:
    parents = {account.id: account.parent for account in accounts}
    shares = {account.id: Share(account, window_s) for account in accounts}
    children: dict[AccountId | None, list[Share]] = {}
    for share in shares.values():
        share.siblings = children.setdefault(parents[share.id], [])
        share.siblings.append(share)

    level = children.get(None, [])
    while level:
        for share in level:
            parent = parents[share.id]
            share.lineage = (share,) if parent is None else (*shares[parent].lineage, share)
        level = [child for share in level for child in children.get(share.id, ())]

    if adrift := [share.id for share in shares.values() if not share.lineage]:
        raise ValueError(f"Accounts {adrift} have a missing ancestor, or are their own.")
    return shares


def rivals(own: Share, other: Share) -> tuple[Share, Share]:
    """The accounts at which two projects are compared: the children of their lowest common ancestor."""
    for own_side, other_side in zip(own.lineage, other.lineage, strict=False):
        if own_side is not other_side:
            return own_side, other_side
    return own, other
