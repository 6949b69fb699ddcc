"""The portal's lab as YAML that reading.py takes back.

It leaves out what the OpenID provider's groups gave, since applying that would make it outlast them.
"""

from collections import defaultdict
from decimal import Decimal
from typing import Any

import yaml

from budgets.models import Account, Membership, Pool
from budgets.money.amounts import as_price
from budgets.money.price_book import PriceBook
from budgets.selectors.standing_approvals import standing_approvals
from gpuportal.core.lib.durations import HOUR, format_duration
from gpuportal.core.models import User
from scheduling.models import Cluster

from .reading import SETTINGS
from .words import PERSON_MARKS, PERSON_TEXTS

HEADER = "# A lab in GPU Portal. `gpuportal apply FILE` shows what a change to this file would do.\n"
Lines = dict[str, Any]


class _Dumper(yaml.SafeDumper):
    """Writes lists of names on one line."""


_Dumper.add_representer(
    list, lambda dumper, names: dumper.represent_sequence("tag:yaml.org,2002:seq", names, True)
)
_Dumper.add_representer(
    Decimal,
    lambda dumper, price: dumper.represent_scalar(
        f"tag:yaml.org,2002:{'float' if '.' in str(price) else 'int'}", str(price)
    ),
)


def lab_as_yaml() -> str:
    open_ = Membership.objects.filter(account__archived_at=None).select_related("user", "account")
    by_hand = [each for each in open_.order_by("user__username") if _role_by_hand(each)]
    book = PriceBook()
    sections: Lines = {"currency": book.currency} if book.prices else {}
    sections |= {"people": _people(by_hand), "tree": _tree(by_hand), "pools": _pools(book)}
    return HEADER + "".join(
        "\n" + yaml.dump({key: lines}, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)
        for key, lines in sections.items()
    )


def _role_by_hand(membership: Membership) -> str:
    return membership.role_by_hand if membership.from_group else membership.role


def _people(memberships: list[Membership]) -> Lines:
    placed = {each.user_id for each in memberships}
    defaults = {each.user_id: each.account.path for each in memberships if each.is_default}
    people = {}
    for person in User.objects.order_by("username"):
        marks = [key for key, field in PERSON_MARKS.items() if _has_by_hand(person, field)]
        if person.came_by_group and person.is_active and not marks and person.pk not in placed:
            continue
        lines = {key: getattr(person, field) for key, field in PERSON_TEXTS.items()}
        lines |= dict.fromkeys(marks, True) | {"default_project": defaults.get(person.pk)}
        people[person.username] = {key: value for key, value in lines.items() if value}
        if not person.is_active:
            people[person.username]["active"] = False
    return people


def _has_by_hand(person: User, mark: str) -> bool:
    return getattr(person, mark) and mark not in person.marks_from_groups


def _tree(memberships: list[Membership]) -> Lines:
    usernames = defaultdict(list)
    for each in memberships:
        usernames[each.account_id, _role_by_hand(each)].append(each.user.username)
    written: dict[int, Lines] = {}
    approvals = _standing_approvals()
    accounts = Account.objects.filter(archived_at=None).select_related("default_pool")
    for account in sorted(accounts, key=lambda each: each.tree_order):
        lines = written[account.pk] = {"name": account.name} if account.is_root else {}
        if account.engine_account not in ("", "root" if account.is_root else account.name.lower()):
            lines["slurm_account"] = account.engine_account
        if account.default_pool:
            lines["default_pool"] = account.default_pool.name
        if managers := usernames[account.pk, Membership.Role.MANAGER]:
            lines["managers"] = managers
        if account.pk in approvals:
            lines["standing_approvals"] = approvals[account.pk]
        if account.is_project:
            lines["members"] = usernames[account.pk, Membership.Role.MEMBER]
        else:
            lines["accounts"] = {}
        if account.parent_id:
            written[account.parent_id]["accounts"][account.name] = lines
    return next(iter(written.values()), {})


def _standing_approvals() -> dict[int, Lines]:
    """By account. One that is not in force is left out, since applying it would put it in force."""
    found: dict[int, Lines] = defaultdict(dict)
    for each in standing_approvals().order_by("pool"):
        if each.is_in_force:
            lines = {"gpu_hours": _setting("", each.gpu_seconds / HOUR), "every": each.every}
            lines["starter_gpu_hours"] = _setting("", each.starter_gpu_seconds / HOUR)
            if each.starter_gpu_seconds:
                lines |= {"starter_days": each.starter_days, "most_starters": each.most_starters}
            found[each.account_id][each.pool.name] = lines
    return found


def _pools(book: PriceBook) -> Lines:
    clusters: dict[int, Lines] = defaultdict(dict)
    for cluster in Cluster.objects.order_by("name"):
        public = [option.name for option in cluster.kind.options if not option.is_private]
        clusters[cluster.pool_id][cluster.name] = {
            "backend": cluster.backend,
            "governed": cluster.is_governed,
            "options": {name: cluster.options[name] for name in public if name in cluster.options},
        }
    return {
        pool.name: {
            "gpus": pool.gpus,
            "clusters": clusters[pool.pk],
            "settings": {key: _setting(name, getattr(pool.settings, name)) for key, name in SETTINGS.items()},
            **_prices(book, pool),
        }
        for pool in Pool.objects.select_related("settings")
    }


def _prices(book: PriceBook, pool: Pool) -> Lines:
    prices = {
        each.first_day: as_price(each.per_gpu_hour, book.currency) for each in book.prices.get(pool.pk, [])
    }
    return {"prices": prices} if prices else {}


def _setting(name: str, value: Any) -> object:
    if value is None:
        return "none"
    if name.endswith("_s"):
        return format_duration(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value
