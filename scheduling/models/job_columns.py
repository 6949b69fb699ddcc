"""The columns for a job's fields, with the defaults and bounds that `job_spec` declares."""

from __future__ import annotations

from typing import Any

from django.core.validators import MaxLengthValidator, MaxValueValidator, MinValueValidator, RegexValidator
from django.db import models

from gpuportal.job_spec import BY_NAME, Field, Type

SMALL = 2**15


def text(name: str) -> models.Field[str, str]:
    field = BY_NAME[name]
    assert field.longest
    if field.type is Type.SCRIPT:
        return models.TextField(blank=True, validators=[MaxLengthValidator(field.longest)])
    if field.choices:
        return models.CharField(max_length=field.longest, choices=field.choices, default=field.default)
    refusal = f"That is not a valid {field.label.lower()}."
    validators = [RegexValidator(rf"\A{field.pattern}\Z", refusal)] if field.pattern else []
    return models.CharField(max_length=field.longest, blank=True, validators=validators)


def whole_number(name: str) -> models.Field[int, int]:
    field = BY_NAME[name]
    assert field.bounds
    least, most = field.bounds
    if least < 0:
        return models.IntegerField(**_of_number(field))
    return (models.PositiveSmallIntegerField if most < SMALL else models.PositiveIntegerField)(
        **_of_number(field)
    )


def number(name: str) -> models.Field[float, float]:
    return models.FloatField(**_of_number(BY_NAME[name]))


def switch(name: str) -> models.Field[bool, bool]:
    return models.BooleanField(default=BY_NAME[name].default)


def _of_number(field: Field) -> dict[str, Any]:
    assert field.bounds
    least, most = field.bounds
    validators = [MinValueValidator(least), MaxValueValidator(most)]
    return {"verbose_name": field.label, "default": field.default, "validators": validators}
