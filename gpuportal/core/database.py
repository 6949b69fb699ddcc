"""Pieces of SQL that the ORM lacks."""

from typing import Any

from django.db.models import BigIntegerField, Func


class Seconds(Func):
    """A time as Unix seconds, so that durations can be multiplied and summed in either database."""

    # Not EXTRACT, which goes by way of a decimal and takes several times as long.
    template = "date_part('epoch', %(expressions)s)::bigint"
    output_field = BigIntegerField()

    def as_sqlite(self, compiler: Any, connection: Any, **extra: Any) -> Any:
        template = "CAST(strftime('%%%%s', %(expressions)s) AS INTEGER)"
        return self.as_sql(compiler, connection, template=template, **extra)
