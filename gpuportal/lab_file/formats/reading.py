"""A description from a YAML file. docs/guides/lab-file.md has the format."""

from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, TypeVar

from django.db import models

from gpuportal import limits
from gpuportal.core.lib.tables import quoted, read_text
from gpuportal.lab_file.description import Account, Allocation, Cluster, Lab, Person, Pool, StandingApproval
from scheduling.backends.kind import Option
from scheduling.backends.registry import KINDS
from scheduling.models import PoolSettings

from .words import PERSON_MARKS, PERSON_TEXTS
from .yaml_values import Value, parse

Fields = dict[str, Value]
Read = TypeVar("Read")

ALLOCATION_KEYS = ("account", "pool", "first_day", "last_day", "weight")
# In a file, a duration has its unit in its value.
SETTINGS = {name.removesuffix("_s"): name for name in PoolSettings.names()}


def read_lab(file: BinaryIO, name: str) -> Lab:
    """Raises `InputError`."""
    text = read_text(file, name, most_megabytes=limits.LAB_FILE_BYTES // limits.MIB)
    top = parse(text, name).fields("currency", "people", "tree", "pools", "allocations")
    root = (
        _given(
            top,
            "tree",
            lambda tree: tree.fields("name", "slurm_account", "managers", "standing_approvals", "accounts"),
        )
        or {}
    )
    return Lab(
        name=_given(root, "name", Value.text),
        currency=_given(top, "currency", Value.text),
        people=_each(top, "people", _people),
        accounts=list(_subtree("", root, top["tree"])) if root else [],
        pools=_each(top, "pools", _pools),
        allocations=_each(top, "allocations", _allocations),
    )


def _given(fields: Fields, key: str, read: Callable[[Value], Read]) -> Read | None:
    return read(fields[key]) if key in fields and not fields[key].is_null else None


def _each(fields: Fields, key: str, read: Callable[[Value], Iterator[Read] | list[Read]]) -> list[Read]:
    return list(read(fields[key])) if key in fields else []


def _people(people: Value) -> Iterator[Person]:
    truths = PERSON_MARKS | {"active": "is_active"}
    for username, fields, entry in people.entries(
        "username", *PERSON_TEXTS, *truths, "projects", "default_project"
    ):
        details: dict[str, Any] = {
            field: _given(fields, key, Value.text) for key, field in PERSON_TEXTS.items()
        }
        details |= {field: _given(fields, key, Value.truth) for key, field in truths.items()}
        yield Person(
            username,
            **details,
            projects=_each(fields, "projects", Value.names),
            default_project=_given(fields, "default_project", Value.text),
            place=entry.place,
        )


def _subtree(path: str, fields: Fields, entry: Value) -> Iterator[Account]:
    yield Account(
        path,
        is_project=False if "accounts" in fields else True if "members" in fields else None,
        managers=_each(fields, "managers", Value.names),
        members=_each(fields, "members", Value.names),
        was=_given(fields, "was", Value.text),
        engine_account=_given(fields, "slurm_account", Value.text),
        default_pool=_given(fields, "default_pool", Value.text),
        standing_approvals=tuple(_each(fields, "standing_approvals", _standing_approvals)),
        place=entry.place,
    )
    if "accounts" not in fields:
        return
    for name, its_fields, child in fields["accounts"].entries(
        "name",
        "slurm_account",
        "default_pool",
        "managers",
        "members",
        "standing_approvals",
        "accounts",
        "was",
    ):
        if "/" in name:
            raise child.error(f"{quoted(name)} has a slash in it. Write it under its parent's `accounts`.")
        yield from _subtree(f"{path}/{name}".removeprefix("/"), its_fields, child)


def _standing_approvals(approvals: Value) -> Iterator[StandingApproval]:
    readers: dict[str, Callable[[Value], object]] = {
        "gpu_hours": Value.number,
        "every": lambda value: value.text().casefold(),
        "starter_gpu_hours": Value.number,
        "starter_days": Value.whole_number,
        "most_starters": Value.whole_number,
    }
    seen = set()
    for pool, fields, entry in approvals.entries("pool", *readers):
        if pool.casefold() in seen:
            raise entry.error(f"{quoted(pool)} is listed twice.")
        seen.add(pool.casefold())
        terms = {key: readers[key](value) for key, value in fields.items() if not value.is_null}
        yield StandingApproval(pool, terms, entry.place)


def _pools(pools: Value) -> Iterator[Pool]:
    for name, fields, entry in pools.entries("name", "gpus", "settings", "clusters", "prices"):
        yield Pool(
            name,
            gpus=_given(fields, "gpus", Value.whole_number),
            settings=_given(fields, "settings", _settings) or {},
            clusters=_each(fields, "clusters", _clusters),
            place=entry.place,
            prices=_given(fields, "prices", Value.decimals_by_day),
        )


def _settings(settings: Value) -> dict[str, Any]:
    given = settings.fields(*SETTINGS).items()
    return {SETTINGS[key]: _setting(SETTINGS[key], value) for key, value in given if not value.is_null}


def _setting(name: str, value: Value) -> object:
    field: Any = PoolSettings._meta.get_field(name)
    if field.null and value.text().casefold() == "none":
        return None
    if name.endswith("_s"):
        return value.duration()
    if isinstance(field, models.BooleanField):
        return value.truth()
    return value.number() if isinstance(field, models.FloatField) else value.whole_number()


def _clusters(clusters: Value) -> Iterator[Cluster]:
    for name, fields, entry in clusters.entries("name", "backend", "governed", "options"):
        backend = _given(fields, "backend", lambda value: value.text().casefold())
        kinds = [KINDS[backend]] if backend in KINDS else list(KINDS.values())
        known = {option.name: option for kind in kinds for option in kind.options}
        options = fields["options"].fields(*known) if "options" in fields else {}
        yield Cluster(
            name,
            backend,
            {key: _option(known[key], each) for key, each in options.items() if not each.is_null},
            governed=_given(fields, "governed", Value.truth),
            place=entry.place,
        )


def _option(option: Option, value: Value) -> str | bool:
    """The backend's own form checks it."""
    if option.name == "accounts" and value.is_list:
        return ", ".join(value.names())
    return value.truth() if option.is_yes_or_no else value.text(longest=limits.LAB_FILE_BYTES)


def _allocations(allocations: Value) -> Iterator[Allocation]:
    for entry in allocations.items():
        fields = entry.fields(*ALLOCATION_KEYS, "funding_code")
        if missing := [key for key in ALLOCATION_KEYS if key not in fields or fields[key].is_null]:
            raise entry.error(f"this allocation lacks {', '.join(missing)}.")
        account, pool, first_day, last_day, weight = (fields[key] for key in ALLOCATION_KEYS)
        yield Allocation(
            account.text(),
            pool.text(),
            first_day.day(),
            last_day.day(),
            weight.number(),
            entry.place,
            _given(fields, "funding_code", Value.text),
        )
