"""The OpenAPI schema, and what the descriptions of all routes share."""

from typing import Any

from drf_spectacular import generators, openapi
from drf_spectacular.utils import OpenApiParameter
from rest_framework import serializers

from .idempotency import HEADER, LONGEST_KEY

IDEMPOTENCY_KEY = OpenApiParameter(
    HEADER,
    {"type": "string", "maxLength": LONGEST_KEY},
    OpenApiParameter.HEADER,
    description="Repeating a call with the same key returns the first answer, and does nothing more.",
)


class CauseSerializer(serializers.Serializer):
    code = serializers.CharField()
    message = serializers.CharField()
    fields = serializers.DictField(child=serializers.ListField(child=serializers.CharField()))  # type: ignore[assignment]


class ErrorSerializer(serializers.Serializer):
    error = CauseSerializer()


class AutoSchema(openapi.AutoSchema):
    def get_override_parameters(self) -> list[Any]:
        return [IDEMPOTENCY_KEY] if self.method == "POST" else []

    def get_operation(self, *arguments: Any, **options: Any) -> Any:
        operation = super().get_operation(*arguments, **options)
        if operation:
            schema = self.resolve_serializer(ErrorSerializer, "response").ref
            content = {"application/json": {"schema": schema}}
            operation["responses"]["4XX"] = {"description": "Refused.", "content": content}
        return operation


class KeptSchemaGenerator(generators.SchemaGenerator):
    """Anyone may ask for the schema and it takes a second to work out, so each process does that once."""

    _schema: Any = None

    def get_schema(self, request: Any = None, public: bool = False) -> Any:
        if KeptSchemaGenerator._schema is None:
            KeptSchemaGenerator._schema = super().get_schema(public=True)
        return KeptSchemaGenerator._schema
