"""Backing up the database while the portal runs, and restoring it, by each database's own tools."""

from types import ModuleType

from django.db import connection

from . import postgresql, sqlite


def tools() -> ModuleType:
    return sqlite if connection.vendor == "sqlite" else postgresql
