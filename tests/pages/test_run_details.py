"""A run on its job's page: its log, its exit code, and the time that is offered for extending it."""

import re
from datetime import timedelta

import pytest

from scheduling.backends.protocol import LogChunk
from scheduling.services import runs
from scheduling.services.repairs import maintenance
from scheduling.views.log_display import as_displayed
from tests.lab import HOUR, MORNING, news


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("go\n\r 1%\r50%\r\x1b[32m100%\x1b[0m\ndone\r\n", "go\n100%\ndone\n"),
        ("go\n\n\rbelow 1\x1b[A\n\rbelow 2\x1b[A\n\rbelow 3\n", "go\n\nbelow 3\n"),
        # These redraw a line that an earlier piece began, or leave one for the next to redraw.
        ("\r51%\r52%", "\r52%"),
        ("go\n1%\r2%\r", "go\n2%\r"),
        ("\r\nnext", "\nnext"),
    ],
)
def test_a_progress_bar_is_one_line_of_the_log(written, shown):
    assert as_displayed(LogChunk(written, 0, len(written))).text == shown


def test_the_page_shows_a_bars_last_state_and_the_download_all_of_them(lab, cluster, browse):
    cluster.log, job = "\r1%\r<2%>\x1b[A", lab.start(lab.alice)
    log = f"/jobs/{job.pk}/runs/1/log/"
    assert re.search(r"&#13;&lt;2%&gt;<span hx-get=\S+start=8", browse(lab.alice).get(log).text)
    assert browse(lab.alice).get(f"{log}?download=1").getvalue().decode() == cluster.log


@pytest.mark.parametrize(
    ("code", "meaning"),
    [(137, "SIGKILL, most often because the machine"), (139, "SIGSEGV, a crash"), (127, "cannot find")],
)
def test_an_exit_code_is_explained(lab, cluster, browse, api, code, meaning):
    cluster.exit(job := lab.start(lab.alice), code)
    lab.dispatch()
    (run,) = api(lab.alice).get(f"/api/v1/jobs/{job.pk}/runs/").json()["results"]
    for text in (
        news(lab.alice)[-1],
        browse(lab.alice).get(job.get_absolute_url()).text,
        run["exit_meaning"],
    ):
        assert meaning in text


def test_a_kill_at_the_end_of_grace_is_not_blamed_on_memory(lab, cluster, browse):
    runs.drill(actor=lab.alice, job=(job := lab.start(lab.alice)))
    lab.dispatch()
    lab.wait("2m", every="1m")
    page = browse(lab.alice).get(job.get_absolute_url()).text
    assert ("when its grace ends" in page, "out of memory" in page) == (True, False)


def extend_as_offered(lab, browse, job):
    """What the form offers. It is then sent as it is, a minute later."""
    client, path = browse(lab.alice), f"/jobs/{job.pk}/extend/"
    offered = re.search(r'name="by_s" value="(.*?)"', client.get(path).text)[1]
    lab.sleep("1m")
    assert client.post(path, {"by_s": offered}).status_code == 302
    return offered


@pytest.mark.parametrize(
    ("terms", "offered"),
    [
        ({"slice": "2h"}, "2h"),
        ({"slice": "6h"}, "2h"),
        ({"slice": None, "time_limit_s": 47 * HOUR // 2}, "30m"),
    ],
)
def test_the_offered_extension_keeps_within_the_pools_limits(lab, browse, terms, offered):
    lab.fund_halves()
    lab.configure(max_limit_s=24 * HOUR)
    assert extend_as_offered(lab, browse, lab.start(lab.alice, **terms)) == offered


def test_the_offered_extension_keeps_within_the_budget(lab, browse):
    lab.fund(lab.language, 8)
    lab.fund(lab.chat, hours=3)
    assert extend_as_offered(lab, browse, lab.start(lab.alice, slice="2h")) == "57m"


def test_the_offered_extension_ends_before_maintenance(lab, browse):
    lab.fund_halves()
    job, starts_at = lab.start(lab.alice, slice="2h"), MORNING + timedelta(hours=3)
    window = {"starts_at": starts_at, "ends_at": starts_at + timedelta(hours=1)}
    maintenance.plan_maintenance(actor=lab.on_call, pool=lab.pool, reason="Firmware.", **window)
    assert extend_as_offered(lab, browse, job) == "56m"


def test_no_time_is_offered_when_none_would_be_granted(lab, browse):
    lab.fund_halves()
    page = browse(lab.alice).get(f"/jobs/{lab.start(lab.alice, slice='8h').pk}/extend/").text
    assert "It cannot be extended now. At most 8h of slice can lie ahead." in page
    assert 'name="by_s" value=' not in page
