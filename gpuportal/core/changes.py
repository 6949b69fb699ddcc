"""Validating and saving a model on a service's behalf."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.db import models

from .errors import Refused


def save_valid(instance: models.Model, *, only: Collection[str] = ()) -> None:
    check_valid(instance, only=only)
    instance.save()


def check_valid(instance: models.Model, *, only: Collection[str] = (), but: Collection[str] = ()) -> None:
    """With `only`, the other fields are taken as they are."""
    unchecked = [field.name for field in instance._meta.fields if only and field.name not in only]
    with _as_refusal():
        instance.full_clean(exclude=[*unchecked, *but])


def check_fields(instance: models.Model, *, but: Collection[str]) -> None:
    """Each field by itself, and no constraint."""
    with _as_refusal():
        instance.clean_fields(exclude=but)


@contextmanager
def _as_refusal() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        field, messages = next(iter(error.message_dict.items()))
        raise Refused(messages[0], field=None if field == NON_FIELD_ERRORS else field) from error


def assign(instance: models.Model, changes: Mapping[str, Any], *, allowed: Collection[str]) -> dict[str, Any]:
    """Set fields, and return the old and new value of each that differs, for the audit trail."""
    differences = {}
    for field, new in changes.items():
        if field not in allowed:
            raise TypeError(f"{field} cannot be changed this way.")
        if (old := getattr(instance, field)) != new:
            differences[field] = {"old": old, "new": new}
            setattr(instance, field, new)
    return differences
