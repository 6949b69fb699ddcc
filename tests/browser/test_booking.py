"""A booking in a full pool, asked for and approved in Chromium, against the started product."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.browser.steps import follow, press
from tests.live_lab import SET_UP, LabApi
from tests.portal_process import PortalProcess
from tests.waiting import wait_for

pytestmark = pytest.mark.browser
PASSWORD = "a long enough phrase"
PASSWORDS = f"""
from django.contrib.auth.hashers import make_password
type(lab.alice).objects.update(password=make_password({PASSWORD!r}))
"""
SETTINGS = {"max_grace_s": 2, "spare_max_grace_s": 2, "handover_s": 5}
# Time to approve and submit, and for the notice that frees the GPUs.
LEAD = timedelta(seconds=15)
# What "on time" allows: the hand-over, and as much again for a machine that runs other tests.
LATEST = timedelta(seconds=10)


def sign_in(page, username):
    page.goto("/sign-in/")
    page.get_by_label("Username").fill(username)
    page.get_by_label("Password").fill(PASSWORD)
    press(page, "Sign in")
    return page


def test_a_booked_job_starts_on_time_in_a_full_pool_and_only_the_booking_is_charged(new_page):
    with PortalProcess() as portal:
        set_up = SET_UP.format(
            backend="local", options={"virtual_nodes": 1, "virtual_gpus": 4}, settings=SETTINGS
        )
        lab = LabApi(portal, json.loads(portal.manage("shell", "-c", set_up + PASSWORDS).splitlines()[-1]))
        protected, past_slice = (
            lab.submit("bob", command="sleep 600", gpus=2, slice=length, grace="2s")
            for length in ("1h", "1s")
        )
        alice, manager = (sign_in(new_page(portal), name) for name in ("alice", "manager"))
        wait_for(lambda: lab.state(protected) == lab.state(past_slice) == "running", 60)

        follow(alice, "Requests")
        follow(alice, "Book GPUs")
        for label, text in {"GPUs": "2", "From": "now", "Until": "1h", "Purpose": "A deadline."}.items():
            alice.get_by_label(label, exact=True).fill(text)
        press(alice, "Send request")
        manager.goto(alice.url)
        # The start is chosen this late, so that the test waits no longer than it must.
        start = datetime.now(UTC).replace(microsecond=0) + LEAD
        manager.get_by_label("From", exact=True).fill(start.isoformat())
        manager.get_by_label("Until", exact=True).fill("30m")
        press(manager, "Approve")
        job = lab.submit("alice", command="sleep 2", gpus=2, slice="1h", grace="2s")

        wait_for(lambda: lab.state(job) == "finished", 90)
        [booking], [run] = lab.get("bookings/")["results"], lab.runs(job)
        booked_from, started_at, submitted_at = map(
            datetime.fromisoformat,
            (booking["starts_at"], run["started_at"], lab.get(f"jobs/{job}/")["submitted_at"]),
        )
        assert start <= booked_from <= started_at <= max(booked_from, submitted_at) + LATEST
        assert (run["booking"], run["charged_gpu_seconds"]) == (booking["id"], 0)
        assert "has booked these GPUs" in lab.runs(past_slice)[0]["why_stopped"]
        assert [each["phase"] for each in lab.runs(protected)] == ["in_slice"]
        [paid] = (
            each for each in lab.get("allocations/")["results"] if each["account_path"] == "language/chat"
        )
        booked_s = (datetime.fromisoformat(booking["ends_at"]) - booked_from).total_seconds()
        assert paid["used_gpu_seconds"] == 2 * booked_s == pytest.approx(3600, abs=120)

        alice.goto(f"/jobs/{job}/")
        expect(alice.locator("#runs")).to_contain_text("not charged")
        expect(alice.locator("#runs")).to_contain_text(f"It started in its project’s booking {booking['id']}")
