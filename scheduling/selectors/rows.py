"""A few fields of each of a pool's runs, jobs or nodes. A cycle reads thousands, and few have changed.

A *row* reads like a model whose other fields are missing, and cannot be saved. Every reading asks the
database, but a row whose values are as they were last time is the same object. So nobody may change one.
"""

import json
from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import cache
from types import FunctionType, SimpleNamespace
from typing import Any, TypeVar

from django.db.models import JSONField, Model, QuerySet, TextField
from django.db.models.functions import Cast

from scheduling.models import Node, Run

M = TypeVar("M", bound=Model)

NODE_FIELDS = (
    *("pk", "name", "cluster_id", "cpus", "memory_mb", "outside_cpus", "outside_memory_mb", "reserved"),
    *("labels", "switch", "address", "reachable", "closed_because", "installed_gpus", "usable_gpus"),
    *("gpus_digest", "drained_at", "drain_reason", "faults", "threads_per_core"),
    *("cluster__backend", "cluster__governed_since", "cluster__handed_back", "cluster__error"),
)

_last_read: dict[Hashable, dict[tuple[object, ...], Any]] = {}


def live_run_rows(pool_id: int, fields: Sequence[str], *, of_job: Sequence[str]) -> list[Run]:
    """Oldest first."""
    runs = Run.objects.live().filter(cluster__pool=pool_id).order_by("id")
    return read_rows(runs, [*fields, *(f"job__{name}" for name in of_job)], series=pool_id)


def node_rows(pool_id: int, *, most: int | None = None) -> list[Node]:
    """Oldest first."""
    nodes = Node.objects.filter(cluster__pool=pool_id).order_by("id")[:most]
    return read_rows(nodes, NODE_FIELDS, series=(pool_id, most is None))


def read_rows(queryset: QuerySet[M], fields: Sequence[str], *, series: Hashable) -> list[M]:
    """A field may be a related model's, as `job__gpus`. The last reading of each `series` is kept."""
    model, key = queryset.model, (queryset.model, tuple(fields), series)
    # As text, JSON can be compared without being parsed.
    columns = [Cast(name, TextField()) if _is_json(model, name) else name for name in fields]
    before = _last_read.get(key, {})
    read = list(queryset.values_list(*columns))
    rows = [before.get(values) or _row(model, dict(zip(fields, values, strict=True))) for values in read]
    _last_read[key] = dict(zip(read, rows, strict=True))
    return rows


def _row(model: type[Model], values: dict[str, Any]) -> Any:
    row = _row_type(model)()
    of_related: dict[str, dict[str, Any]] = defaultdict(dict)
    for path, value in values.items():
        name, _, rest = path.partition("__")
        if rest:
            of_related[name][rest] = value
        else:
            setattr(row, name, json.loads(value) if value and _is_json(model, name) else value)
    for name, its_values in of_related.items():
        setattr(row, name, _row(_related(model, name), its_values))
    return row


@cache
def _row_type(model: type[Model]) -> type:
    """It has the model's own properties and methods."""
    borrowed = {name: each for name, each in vars(model).items() if isinstance(each, property | FunctionType)}
    return type(f"{model.__name__}Row", (SimpleNamespace,), borrowed)


@cache
def _is_json(model: type[Model], path: str) -> bool:
    name, _, rest = path.partition("__")
    if rest:
        return _is_json(_related(model, name), rest)
    return name != "pk" and isinstance(model._meta.get_field(name), JSONField)


def _related(model: type[Model], name: str) -> Any:
    return model._meta.get_field(name).related_model
