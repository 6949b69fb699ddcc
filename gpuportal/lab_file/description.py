"""What a lab should look like. A value of None is not said, so the portal's own stays as it is.

Usernames, paths and names match in any letter case.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from typing import Any


@dataclass(frozen=True)
class Person:
    username: str
    full_name: str | None = None
    email: str | None = None
    unix_account: str | None = None
    is_superuser: bool | None = None
    is_on_call: bool | None = None
    is_trusted: bool | None = None
    is_active: bool | None = None
    # A project is given by its path, or by its name if no other has that. These are joined as a member.
    projects: Sequence[str] = ()
    default_project: str | None = None
    # Such as "people.csv, line 4", for messages.
    place: str = field(default="", compare=False)


@dataclass(frozen=True)
class StandingApproval:
    pool: str
    # Those that are said, by the names that `set_standing_approval` takes.
    terms: Mapping[str, Any]
    place: str = field(default="", compare=False)


@dataclass(frozen=True)
class Account:
    # Names below the root, such as "vision/depth". The root's own is "".
    path: str
    # If it is not said of a new account, that is a project unless there are accounts below it.
    is_project: bool | None = None
    # Usernames, of people in the description or in the portal. Someone in both lists is a manager.
    managers: Sequence[str] = ()
    members: Sequence[str] = ()
    # Its present path, if it is to be renamed or moved.
    was: str | None = None
    # What Slurm calls it.
    engine_account: str | None = None
    default_pool: str | None = None
    standing_approvals: Sequence[StandingApproval] = ()
    place: str = field(default="", compare=False)


@dataclass(frozen=True)
class Cluster:
    name: str
    backend: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    # A new cluster is only watched, unless this says otherwise.
    governed: bool | None = None
    place: str = field(default="", compare=False)


@dataclass(frozen=True)
class Pool:
    name: str
    # If it is not said of a new pool, that offers all GPUs of its clusters.
    gpus: int | None = None
    # By the names of `PoolSettings`, with durations in seconds.
    settings: Mapping[str, Any] = field(default_factory=dict)
    clusters: Sequence[Cluster] = ()
    place: str = field(default="", compare=False)
    # Of a GPU-hour, by first day.
    prices: Mapping[date, Decimal] | None = None


@dataclass(frozen=True)
class Allocation:
    """It is granted only to an account that has nothing in the pool on any of those days."""

    account: str
    pool: str
    first_day: date
    last_day: date
    # In GPUs.
    weight: float
    place: str = field(default="", compare=False)
    funding_code: str | None = None


@dataclass(frozen=True)
class Lab:
    # The root's name. If it is not said of a new lab, that is called "Lab".
    name: str | None = None
    currency: str | None = None
    people: Sequence[Person] = ()
    # In any order. Each one's parent is here too, or in the portal.
    accounts: Sequence[Account] = ()
    pools: Sequence[Pool] = ()
    allocations: Sequence[Allocation] = ()
    # It only adds to the lab, as a list of newcomers does. So nothing counts as left out of it.
    is_partial: bool = False
    # It repeats what an engine holds, and so is nobody's decision.
    is_imported: bool = False
    # What its reader has to say, to be shown with the difference.
    notes: Sequence[str] = ()
