"""The budget office through the API."""

from metrics import tasks
from tests.api.test_path import PERIOD, call
from tests.lab import HOUR


def test_a_request_from_draft_to_top_up_transfer_and_outcome(lab, api):
    lab.fund(lab.language, 8)
    alice, manager = api(lab.alice), api(lab.manager)
    asked = call(
        alice, "post", "requests/", PERIOD | {"account": "language/chat", "percent": 50, "draft": True}
    )
    url = f"requests/{asked['id']}/"
    assert (asked["weight"], manager.get(f"/api/v1/{url}").status_code) == (4, 404)

    call(alice, "patch", url, {"purpose": "Chat."})
    call(manager, "post", f"{url}ask-for-changes/", {"reason": "Less."})
    call(alice, "patch", url, {"gpus": 2})
    assert call(manager, "get", f"{url}room/")["deciders"] == ["manager"]
    what_if = call(manager, "post", f"{url}what-if/", {})
    tasks.simulate_what_if(what_if["id"])
    assert call(manager, "get", f"what-ifs/{what_if['id']}/")["state"] == "done"
    allocation = call(manager, "post", f"{url}approve/", {})["id"]

    more = PERIOD | {
        "account": "language/chat",
        "gpus": 1,
        "purpose": "More.",
        "kind": "top_up",
        "based_on": allocation,
    }
    top_up = call(alice, "post", "requests/", more)
    assert call(manager, "post", f"requests/{top_up['id']}/approve/", {})["weight"] == 3
    call(
        manager,
        "post",
        f"allocations/{allocation}/transfer/",
        {"to": "language/speech", "gpu_hours": 60, "reason": "Test."},
    )
    call(alice, "post", "outcomes/", {"allocation": allocation, "kind": "model", "title": "Chat 1"})

    statement = call(api(lab.bob), "get", f"allocations/{allocation}/statement/")
    assert statement["lines"] == {"Grants": 2160 * HOUR, "Transfers": -60 * HOUR}
    assert [
        outcome["title"] for outcome in call(alice, "get", f"outcomes/?allocation={allocation}")["results"]
    ] == ["Chat 1"]


def test_a_rollover_is_previewed_and_applied(lab, api):
    lab.fund_halves()
    director = api(lab.director)
    plan = {"account": lab.root.pk, "pool": "h100", "weights": [{"account": "language", "weight": 4}]}
    table = call(director, "post", "rollover/preview/", plan)
    assert (table["first_day"], table["problems"]) == ("2027-03-31", [])
    granted = call(director, "post", "rollover/apply/", plan | {"fingerprint": table["fingerprint"]})
    assert {each["account_path"]: each["weight"] for each in granted} == {
        "language": 4,
        "language/chat": 4,
        "vision": 8,
    }
