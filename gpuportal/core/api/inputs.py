"""Reading what an API call sends. Serializers only parse: the rules are in the services."""

from collections.abc import Sized
from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from gpuportal import limits
from gpuportal.core.lib.durations import format_duration, parse_duration

MOST_UNKNOWN_NAMED = 10


class Input(serializers.Serializer):
    def to_internal_value(self, data: Any) -> Any:
        # Ignoring a misspelt field would silently use its default.
        if isinstance(data, dict) and (unknown := data.keys() - self.fields.keys()):
            named = [name[:100] for name in sorted(unknown)[:MOST_UNKNOWN_NAMED]]
            raise serializers.ValidationError(dict.fromkeys(named, "There is no such field."))
        return super().to_internal_value(data)


class IdField(serializers.PrimaryKeyRelatedField):
    """A stored thing, given by its id. The library's message calls that a "pk"."""

    def __init__(self, queryset: QuerySet[Any], **options: Any) -> None:
        unknown = f"There is no {queryset.model._meta.verbose_name} with the id {{pk_value}}."
        super().__init__(
            queryset=queryset,
            pk_field=serializers.IntegerField(),
            error_messages={"does_not_exist": unknown},
            **options,
        )


class ListField(serializers.ListField):
    """Stops at the first fault. The library's would keep a message for each item, and count them last."""

    def run_child_validation(self, data: Any) -> list[Any]:
        _check_count(data, self.max_length or limits.LIST_ITEMS)
        return [_validated(self.child, item, place) for place, item in enumerate(data)]


class DictField(serializers.DictField):
    """As ListField."""

    def run_child_validation(self, data: Any) -> dict[str, Any]:
        _check_count(data, limits.LIST_ITEMS)
        return {key: _validated(self.child, item, key) for key, item in data.items()}


@extend_schema_field({"type": "string", "example": "1h30m"})
class DurationField(serializers.Field):
    """Text with units in JSON, whole seconds in Python."""

    def to_internal_value(self, data: Any) -> int:
        try:
            return parse_duration(str(data))
        except ValueError as error:
            raise serializers.ValidationError(str(error)) from error

    def to_representation(self, value: int) -> str:
        return format_duration(value)


def parsed(serializer_class: type[serializers.Serializer], data: Any) -> dict[str, Any]:
    serializer = serializer_class(data=data)
    serializer.is_valid(raise_exception=True)
    return dict(serializer.validated_data)


def _check_count(items: Sized, most: int) -> None:
    if len(items) > most:
        raise serializers.ValidationError(f"It has {len(items):,} items, and the limit is {most:,}.")


def _validated(field: serializers.Field, item: Any, place: int | str) -> Any:
    try:
        return field.run_validation(item)
    except serializers.ValidationError as error:
        raise serializers.ValidationError({str(place): error.detail}) from error
