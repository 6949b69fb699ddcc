"""A few fields of every live run. A cycle reads thousands, and a row costs a fraction of a model."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import cast

from scheduling.models import Run


class RunRow(SimpleNamespace):
    """Reads like a `Run` whose other fields are missing. It cannot be saved."""

    ref, node_ids, ends_while_protected = Run.ref, Run.node_ids, Run.ends_while_protected


def live_run_rows(pool_id: int, fields: Sequence[str], *, of_job: Sequence[str]) -> list[Run]:
    """Oldest first."""
    runs = Run.objects.live().filter(cluster__pool=pool_id).order_by("id")
    rows = [
        RunRow(
            **dict(zip(fields, values, strict=False)),
            job=SimpleNamespace(**dict(zip(of_job, values[len(fields) :], strict=True))),
        )
        for values in runs.values_list(*fields, *(f"job__{name}" for name in of_job))
    ]
    return cast(list[Run], rows)
