"""What the ORM lacks."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from django.db import connection
from django.db.models import BigIntegerField, Func, Model


class Seconds(Func):
    """A time as Unix seconds, so that durations can be multiplied and summed in either database."""

    # Not EXTRACT, which goes by way of a decimal and takes several times as long.
    template = "date_part('epoch', %(expressions)s)::bigint"
    output_field = BigIntegerField()

    def as_sqlite(self, compiler: Any, connection: Any, **extra: Any) -> Any:
        template = "CAST(strftime('%%%%s', %(expressions)s) AS INTEGER)"
        return self.as_sql(compiler, connection, template=template, **extra)


@contextmanager
def watching_for_changes(*, but_updates_of: Iterable[type[Model]] = ()) -> Iterator[list[str]]:
    """Collect the statements that changed a row, or undid a failed step. So no step has to report its own."""
    changes: list[str] = []
    ignored = tuple(f'UPDATE "{model._meta.db_table}"' for model in but_updates_of)

    def watch(execute: Callable[..., Any], sql: str, parameters: Any, many: bool, context: Any) -> Any:
        result = execute(sql, parameters, many, context)
        is_edit = sql.startswith(("UPDATE", "DELETE")) and not sql.startswith(ignored)
        if sql.startswith(("INSERT", "ROLLBACK")) or (is_edit and context["cursor"].rowcount):
            changes.append(sql)
        return result

    with connection.execute_wrapper(watch):
        yield changes
