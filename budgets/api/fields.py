"""How API calls name accounts, pools, people and amounts."""

from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from budgets.accounting.periods import Period
from budgets.models import Account, Allocation, Pool
from budgets.selectors.default_pool import pools_named
from gpuportal.core.api.inputs import IdField, Input, ListField
from gpuportal.core.errors import Refused
from gpuportal.core.models import User
from gpuportal.core.services.usernames import stored_spelling


@extend_schema_field({"oneOf": [{"type": "integer"}, {"type": "string"}], "example": "vision/depth"})
class AccountField(serializers.Field):
    """An account's id, or its path below the root."""

    def to_internal_value(self, data: Any) -> Account:
        if isinstance(data, int) and not isinstance(data, bool):
            account = Account.objects.filter(pk=data).first()
        else:
            account = Account.at_path(serializers.CharField().run_validation(data))
        if account is None:
            raise serializers.ValidationError(
                "There is no such account. Give its id, or its path, such as vision/depth."
            )
        return account


class _NamedField(serializers.SlugRelatedField):
    def to_internal_value(self, data: Any) -> Any:
        return super().to_internal_value(serializers.CharField().run_validation(data))


class PoolField(_NamedField):
    default_error_messages = {"does_not_exist": "There is no pool named {value}."}

    def __init__(self, **options: Any) -> None:
        super().__init__(slug_field="name", queryset=Pool.objects.all(), **options)


@extend_schema_field(
    {"oneOf": [{"type": "string"}, {"type": "array", "items": {"type": "string"}}], "example": "h100,a100"}
)
class PoolsField(serializers.Field):
    """One pool's name or several, as a list or with commas between them."""

    def to_internal_value(self, data: Any) -> list[Pool]:
        text = serializers.CharField()
        texts = (
            ListField(child=text).run_validation(data)
            if isinstance(data, list)
            else [text.run_validation(data)]
        )
        try:
            if pools := pools_named(texts):
                return pools
        except Refused as refusal:
            raise serializers.ValidationError(str(refusal)) from refusal
        raise serializers.ValidationError("Name a pool, or leave this out for the project's default.")


class PersonField(_NamedField):
    default_error_messages = {"does_not_exist": "No active person has the username {value}."}

    def __init__(self, **options: Any) -> None:
        super().__init__(slug_field="username", queryset=User.objects.filter(is_active=True), **options)

    def to_internal_value(self, data: Any) -> Any:
        return super().to_internal_value(stored_spelling(serializers.CharField().run_validation(data)))


class AllocationField(IdField):
    def __init__(self, **options: Any) -> None:
        super().__init__(Allocation.objects.all(), **options)


class PeriodInput(Input):
    first_day = serializers.DateField()
    last_day = serializers.DateField()

    def validate(self, values: dict[str, Any]) -> dict[str, Any]:
        values["period"] = Period(values.pop("first_day"), values.pop("last_day"))
        return values


def with_period(whole: Period, values: dict[str, Any]) -> dict[str, Any]:
    """A day that is left out is that of `whole`, from today on."""
    usual = whole.from_today()
    values["period"] = Period(
        values.pop("first_day", usual.first_day), values.pop("last_day", usual.last_day)
    )
    return values
