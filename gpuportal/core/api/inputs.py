"""Reading what an API call sends. Serializers only parse: the rules are in the services."""

from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from gpuportal.core.durations import format_duration, parse_duration


class Input(serializers.Serializer):
    def to_internal_value(self, data: Any) -> Any:
        # Ignoring a misspelt field would silently use its default.
        if isinstance(data, dict) and (unknown := data.keys() - self.fields.keys()):
            raise serializers.ValidationError(dict.fromkeys(sorted(unknown), "There is no such field."))
        return super().to_internal_value(data)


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
