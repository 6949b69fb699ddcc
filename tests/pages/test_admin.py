import pytest
from django.apps import apps
from django.contrib import admin
from django.urls import reverse

from budgets.models import LedgerEntry, Request
from gpuportal.core import audit
from gpuportal.core.models import AuditEvent
from tests.lab import state

MODELS = [
    model
    for app in ("core", "budgets", "scheduling", "metrics")
    for model in apps.get_app_config(app).get_models()
]


def url(model, view, *arguments):
    return reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_{view}", args=arguments)


def act(client, row, action, **more):
    form = {"action": action, "_selected_action": row.pk} | more
    return client.post(url(type(row), "changelist"), form, follow=True).text


def test_every_model_can_be_searched_filtered_and_read_by_administrators_alone(lab, browse):
    lab.fund_halves()
    lab.start(lab.bob, environment={"KEY": "hunter2"})
    lab.ask(lab.bob, lab.vision)
    for model in MODELS:
        assert admin.site.get_model_admin(model).search_fields, model
        assert admin.site.get_model_admin(model).list_filter, model
        assert browse(lab.director).get(url(model, "changelist"), {"q": "bob"}).status_code == 200
        if row := model.objects.first():
            assert "hunter2" not in browse(lab.director).get(url(model, "change", row.pk)).text
        assert browse(lab.manager).get(url(model, "changelist")).status_code == 302


@pytest.mark.parametrize("model", [LedgerEntry, AuditEvent])
def test_the_ledger_and_the_audit_trail_cannot_be_edited(lab, browse, model):
    lab.fund_halves()
    row, before, director = model.objects.first(), list(model.objects.values()), browse(lab.director)
    for address in (url(model, "add"), url(model, "change", row.pk), url(model, "delete", row.pk)):
        assert director.post(address, {"post": "yes", "gpu_seconds": 1}).status_code == 403
    act(director, row, "delete_selected", post="yes")
    assert list(model.objects.values()) == before


def test_actions_go_through_the_same_checks_and_audit_as_the_pages(lab, browse):
    director = browse(lab.director)
    theirs, not_theirs = lab.ask(lab.bob, lab.vision), lab.ask(lab.alice, lab.chat)
    assert "for a manager of language to decide" in act(director, not_theirs, "approve_as_asked")
    assert "Give a reason" in act(director, theirs, "refuse")
    act(director, theirs, "approve_as_asked", reason="Fine.")
    assert audit.history(theirs).last().action == "request.approved"

    act(director, Request.objects.get(pk=theirs.pk).allocation, "end_now", reason="Over.")
    assert lab.vision.allocations.get().state == "ended"
    job = lab.submit(lab.bob)
    act(director, job, "cancel")
    assert state(job) == "cancelled"
