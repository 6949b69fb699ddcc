"""Filling tables from queries, which for millions of rows is far faster than making models."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection
from django.db.models import Model


def execute(sql: str, *parameters: object) -> list[tuple]:
    with connection.cursor() as cursor:
        cursor.execute(sql, parameters or None)
        return cursor.fetchall() if cursor.description else []


def insert(model: type[Model], source: str, **expressions: object) -> None:
    """A row for each of the source's. Fields without an expression get their defaults."""
    columns, values, defaults = [], [], []
    for field in model._meta.concrete_fields:
        if field.name in expressions:
            values.append(str(expressions.pop(field.name)))
        elif field.primary_key:
            continue
        else:
            values.append(f"%s::{field.db_type(connection)}")
            defaults.append(field.get_db_prep_save(field.get_default(), connection))
        columns.append(f'"{field.column}"')
    assert not expressions, f"{model.__name__} has no {', '.join(expressions)}"

    table = model._meta.db_table
    with _indexed_afterwards(table):
        execute(
            f"INSERT INTO {table} ({', '.join(columns)}) SELECT {', '.join(values)} FROM {source}", *defaults
        )
    execute(f"ANALYZE {table}")


@contextmanager
def _indexed_afterwards(table: str) -> Iterator[None]:
    indexes = execute(
        "SELECT indexname, indexdef FROM pg_indexes "
        "WHERE tablename = %s AND indexname NOT IN (SELECT conname FROM pg_constraint)",
        table,
    )
    for name, _ in indexes:
        execute(f'DROP INDEX "{name}"')
    yield
    for _, definition in indexes:
        execute(definition)
