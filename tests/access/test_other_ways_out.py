"""Secrets and hostile text in mail, the webhook and the terminal, and what a search gives away."""

import re

import pytest

from gpuportal.core.services.delivery import deliver_due
from metrics.pyramid.weekly import send_due

from .scene import Scene
from .table import SECRETS

CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
HEADERS = {"Content-Type", "Content-Transfer-Encoding", "MIME-Version", "Date", "Message-ID"}
HEADERS |= {"From", "To", "Subject"}


def leaks(text, reader):
    return [secret for secret, readers in SECRETS.items() if secret in text and reader not in readers]


def test_mail_and_the_webhook(lab, mailbox, channel):
    Scene(lab)
    send_due()
    deliver_due()

    assert {"alice@example.org", "manager@example.org", "bob@example.org"} <= {m["To"] for m in mailbox.mails}
    for mail in mailbox.mails:
        text = "\n".join([mail["Subject"], *mail.get_content().split("\r\n")])
        assert (mail.get_content_type(), set(mail.keys())) == ("text/plain", HEADERS)
        assert "<xss>" in text
        assert not CONTROL_CHARACTER.search(text)
        assert leaks(text, mail["To"].partition("@")[0]) == []

    posted = re.sub(r"<http://127\.0\.0\.1:8000[\w/?=]*\|Open>", "", "\n".join(channel))
    assert "did not finish" in posted
    assert "&lt;xss&gt;" in posted
    assert not re.search("[<>]", posted)
    assert not CONTROL_CHARACTER.search(posted)
    assert leaks(posted, "the channel") == []


def test_the_terminal(scene, gpuportal):
    lab, job, ended = scene.lab, scene.subjects["job"], scene.subjects["ended"]
    listing = ["jobs --all --everyone", f"why {job}", f"why {ended}", "who", "budget --everyone"]
    for person, commands in [
        (lab.sam, listing),
        (lab.director, ["approve", f"logs {job}", f"logs -f {ended}"]),
    ]:
        for command in commands:
            result = gpuportal(person, *command.split())
            # A log keeps its returns, for progress bars.
            shown = result.out.replace("\r", "") if command.startswith("logs") else result.out
            assert "<xss>{{7*7}}" in shown, command
            assert not CONTROL_CHARACTER.search(shown + result.err), command
            assert leaks(shown + result.err, person.username) == []

    refused = gpuportal(lab.sam, "logs", job)
    assert (refused.code, refused.out) == (1, "")


def test_no_search_or_filter_tells_what_a_job_runs(scene, api):
    neighbour = api(scene.lab.sam)
    for route, parameter in [("search", "q"), ("jobs", "search")]:
        assert neighbour.get(f"/api/v1/{route}/", {parameter: "alice"}).json()["results"]
        assert neighbour.get(f"/api/v1/{route}/", {parameter: "s3cr3t"}).json()["results"] == []


@pytest.mark.parametrize(
    "query",
    [
        "scheduling/job/?command__icontains=a",
        "scheduling/run/?job__command__icontains=a",
        "core/user/?password__startswith=a",
        "core/delivery/?link__startswith=a",
    ],
)
def test_the_admin_does_not_filter_by_what_it_hides(lab, browse, query):
    assert browse(lab.director).get(f"/admin/{query}").status_code == 400
