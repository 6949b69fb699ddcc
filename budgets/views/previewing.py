"""A form that shows its result while it is filled in. One call both previews the change and makes it."""

import re
from collections.abc import Callable
from typing import Any

from django.contrib import messages
from django.db.models import Max
from django.http import HttpResponse
from django.shortcuts import redirect, render

from budgets.forms.fields import ChangeForm
from budgets.models import Account, Allocation, Pool, Rate
from budgets.selectors.previews import preview
from gpuportal.core.errors import Refused
from gpuportal.core.web.pages import PageRequest, refusal_on

MOST_SHOWN = 1000


def change_page(
    request: PageRequest,
    form: ChangeForm,
    change: Callable[..., Account | Allocation],
    *,
    pool: Pool | None,
    done: str,
    template: str = "budgets/change.html",
    **page: Any,
) -> HttpResponse:
    """`change` is a service that lacks only the actor and the form's fields. What it returns is opened."""
    if request.htmx:
        return render(request, "budgets/_preview.html", result_of(request, form, change, pool))
    if form.is_valid():
        with refusal_on(form):
            require_as_shown(request)
            changed = change(actor=request.user, **form.arguments())
            messages.success(request, done)
            return redirect(changed)
    return render(request, template, {"form": form} | page)


def result_of(
    request: PageRequest, form: ChangeForm, change: Callable[..., object], pool: Pool | None
) -> dict[str, Any]:
    """The context for _preview.html. People write their reason last, so it need not be there yet."""
    needs_reason = form.fields.pop("reason", None)
    if not form.is_valid():
        return {}
    arguments = form.arguments() | ({"reason": "To come."} if needs_reason else {})
    try:
        result = preview(lambda: change(actor=request.user, **arguments), pool=pool)
    except Refused as refusal:
        return {"problem": str(refusal)}
    ids = [effect.before.allocation.pk for effect in result if effect.before]
    return {"result": result, "as_shown": " ".join(map(str, [_last_change_of(ids), *ids]))}


def require_as_shown(request: PageRequest) -> None:
    """What the form showed rests on allocations that someone else may have changed since."""
    numbers = [int(word) for word in re.findall(r"\d{1,18}", request.POST.get("as_shown", ""))[:MOST_SHOWN]]
    if numbers and _last_change_of(numbers[1:]) > numbers[0]:
        raise Refused("These budgets have changed meanwhile. Look at the result again, and then send it.")


def _last_change_of(allocation_ids: list[int]) -> int:
    return Rate.objects.filter(allocation__in=allocation_ids).aggregate(last=Max("id", default=0))["last"]
