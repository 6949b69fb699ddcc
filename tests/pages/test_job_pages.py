import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from gpuportal.core import clock
from scheduling.models import Job, PoolSettings
from scheduling.monitoring import health
from tests.lab import HOUR, last_run, state

REFRESH = {"HX-Request": "true"}


def job_form(lab, **changes):
    form = {"project": lab.vision.pk, "pool": lab.pool.pk, "command": "train", "gpus": 4, "slice_s": "2h"}
    return form | {"funded": "True", "resumable": "on", "notice_signal": "SIGTERM"} | changes


def test_the_form_submits_all_that_was_typed_once(lab, browse):
    typed = {
        "command": "cd x\r\nmake",
        "environment": "export A='1 2'\r\n\r\n# note\r\nB=x=y",
        "grace_s": "90 s",
    }
    client, form = (
        browse(lab.bob),
        job_form(lab, **typed, excluded_nodes="n1, ", time_limit_s="1d", form_key="k"),
    )
    for _ in range(2):
        client.post("/jobs/new/", form)
    job = Job.objects.get()
    assert (job.command, job.environment) == ("cd x\nmake", {"A": "1 2", "B": "x=y"})
    assert (job.slice_s, job.grace_s, job.time_limit_s, job.excluded_nodes) == (
        2 * HOUR,
        90,
        24 * HOUR,
        ["n1"],
    )


@pytest.mark.parametrize(
    ("field", "typed", "message"),
    [("slice_s", "30", "Add a unit"), ("gpus", "99", "has 16 GPUs"), ("environment", "oops", "Line 1")],
)
def test_the_form_says_what_is_wrong_beside_the_field(lab, browse, field, typed, message):
    page = browse(lab.bob).post("/jobs/new/", job_form(lab, **{field: typed}))
    assert message in page.context["form"].errors[field][0]


def test_the_form_shows_what_the_slice_costs_and_what_is_left(lab, browse):
    assert "would run as spare" in browse(lab.bob).post("/jobs/new/quote/", job_form(lab)).text
    lab.fund(lab.vision, hours=100)
    quote = browse(lab.bob).post("/jobs/new/quote/", job_form(lab)).text
    assert "8 <small>GPU-hours for the slice" in quote
    assert "92 GPU-hours" in quote


def test_the_form_says_which_mode_jobs_run_in(lab, browse, settings):
    assert "Shared mode" in browse(lab.bob).get("/jobs/new/").text
    settings.JOB_MODE = "isolated"
    page = browse(lab.bob).get("/jobs/new/").text
    assert "Isolated mode" in page
    assert "you have none" in page


def test_the_buttons_of_a_job(lab, browse):
    lab.fund_halves()
    job, bob = lab.submit(lab.bob), browse(lab.bob)
    url = job.get_absolute_url()
    assert "on hold" in bob.post(f"{url}hold/", follow=True).text
    bob.post(f"{url}change/", {"slice_s": "2h", "priority": 3, "funded": "True"})
    bob.post(f"{url}release/")
    lab.dispatch()
    assert "Its slice now ends at 11:30:00" in bob.post(f"{url}extend/", {"by_s": "30m"}, follow=True).text
    assert "of grace left" in bob.post(f"{url}drill/", follow=True).text
    assert "already had its notice" in bob.post(f"{url}drill/", follow=True).text
    bob.post(f"{url}cancel/")
    lab.wait("2m", every="1m")
    assert state(job) == "cancelled"
    assert bob.post(f"{url}resubmit/", follow=True).context["job"].priority == 3


def test_a_command_is_for_its_project_and_a_secret_for_nobody(lab, browse):
    job = lab.start(lab.alice, command="python private.py", environment={"API_KEY": "hunter2"})
    pages = {user: browse(user).get(job.get_absolute_url()).text for user in (lab.alice, lab.amir, lab.sam)}
    assert ["private.py" in page and "API_KEY" in page for page in pages.values()] == [True, True, False]
    assert not any("hunter2" in page for page in pages.values())


def test_a_log_stays_text_and_is_fetched_from_where_it_left_off(lab, browse):
    job = lab.start(lab.bob)
    lab.cluster.log = "\x1b[1m<script>x</script>\n"
    url = f"/jobs/{job.pk}/runs/1/log/"
    first = browse(lab.bob).get(url, headers=REFRESH).text
    assert first.startswith("&lt;script&gt;x")
    assert f'hx-get="{url}?start=23"' in first

    lab.cluster.exit(job)
    lab.dispatch()
    assert browse(lab.bob).get(f"{url}?start=23", headers=REFRESH).text == ""


def test_the_tree_shows_weight_held_gpus_and_standing(lab, browse):
    lab.fund_halves()
    lab.start(lab.bob, gpus=12, slice="7h")
    rows = {row.account.name: row for row in browse(lab.sam).get("/shares/").context["rows"]}
    assert list(rows) == ["language", "chat", "speech", "vision"]
    vision = rows["vision"]
    assert (vision.weight, vision.held, vision.within_share) == (8, 12, False)
    assert vision.standing == pytest.approx(12 * 7 / (8 * 7 * 24))
    assert rows["speech"].standing is None


def test_the_rules_page_is_filled_from_the_pools_settings(lab, browse):
    form = browse(lab.director).get("/pools/h100/settings/").context["form"]
    typed = {field.name: "" if field.value() is None else field.value() for field in form}
    typed |= {"max_slice_s": "3h", "gap_hours": 11}
    assert set(typed) == {"gpus", *PoolSettings.names()}
    page = browse(lab.director).post("/pools/h100/settings/", typed, follow=True).text
    assert "<b>5m</b> to <b>3h</b>" in page
    assert "<b>11 hours</b>" in page

    refused = browse(lab.director).post("/pools/h100/settings/", typed | {"max_slice_s": "1m"})
    assert list(refused.context["form"].errors) == ["max_slice_s"]


def test_healthz_answers_200_only_while_the_dispatcher_works(lab, client, monkeypatch):
    health.beat()
    lab.sleep("1s")
    restarted_at = clock.now()
    monkeypatch.setattr(clock, "process_started_at", lambda: restarted_at)  # so that beat proves nothing
    assert client.get("/healthz").status_code == 503
    health.beat()
    assert client.get("/healthz").status_code == 200
    lab.sleep("1m")
    assert client.get("/healthz").status_code == 503


def test_a_refresh_after_signing_out_reloads_the_whole_page(lab, client):
    assert client.get("/jobs/", headers=REFRESH).headers["HX-Refresh"] == "true"


def test_pages_make_the_same_queries_at_ten_times_the_rows(lab, browse):
    allocation, _ = lab.fund_halves()
    blocker = lab.start(lab.alice, gpus=1, retries=100)

    def add_rows(count):
        for _ in range(count):
            finishing = lab.start(lab.alice)
            lab.sleep("1m")
            lab.cluster.exit(finishing)
            lab.cluster.exit(blocker, code=1)
            lab.wait("20m", every="10m")
            lab.start(lab.alice)
            lab.submit(lab.alice, gpus=16, funded=False)
            lab.ask(lab.alice, lab.chat)
        lab.dispatch()

    def count_queries():
        paths = ["/", "/jobs/", "/jobs/ended/", "/gpus/", "/shares/", "/requests/", "/allocations/"]
        paths += [allocation.get_absolute_url(), blocker.get_absolute_url(), lab.chat.get_absolute_url()]
        counts = {}
        for user in (lab.alice, lab.manager, lab.on_call):
            client = browse(user)
            for path in paths:
                with CaptureQueriesContext(connection) as queries:
                    assert client.get(path).status_code == 200
                counts[user.username, path] = len(queries)
        return counts

    add_rows(1)
    few = count_queries()
    add_rows(9)
    assert count_queries() == few
    of_alice = [count for (user, _), count in few.items() if user == "alice"]
    assert of_alice == [23, 20, 10, 30, 19, 10, 25, 30, 27, 23]
    assert last_run(blocker).number == 11


def test_going_back_and_editing_the_form_submits_a_second_job(lab, browse):
    for command in ("train --lr 1", "train --lr 2"):
        browse(lab.bob).post("/jobs/new/", job_form(lab, command=command))
    assert Job.objects.count() == 2


def test_a_running_job_is_told_of_what_will_end_it(lab, browse):
    lab.fund_halves()
    job = lab.start(lab.bob, gpus=16, time_limit_s=2 * HOUR)
    claim = lab.submit(lab.alice, gpus=8)
    lab.dispatch()
    page = browse(lab.bob).get(job.get_absolute_url()).text
    assert f"promised to job #{claim.pk}" in page
    assert "reaches its time limit at 11:00:00" in page


def test_a_whole_log_can_be_downloaded(lab, browse):
    job = lab.start(lab.bob)
    lab.cluster.log = "one\ntwo\n"
    url = f"/jobs/{job.pk}/runs/1/log/?download=1"
    assert browse(lab.bob).get(url).getvalue() == b"one\ntwo\n"
    assert browse(lab.alice).get(url).status_code == 403


def test_by_default_the_form_submits_an_uninterrupted_job_that_has_not_said_that_it_resumes(lab, browse):
    form = browse(lab.bob).get("/jobs/new/").context["form"]
    untouched = {field.name: field.value() for field in form if field.value() not in (None, False)}
    browse(lab.bob).post("/jobs/new/", untouched | {"project": lab.vision.pk, "command": "train"})

    job = Job.objects.get()
    assert (job.slice_s, job.resumable, job.says_resumable, job.grace_s) == (None, True, False, 60)


def test_a_slice_counts_only_while_it_is_chosen(lab, browse):
    page = browse(lab.bob).post("/jobs/new/", job_form(lab, interruption="sliced", slice_s=""))
    assert page.context["form"].errors == {"slice_s": ["Give the slice, such as 2h."]}

    browse(lab.bob).post("/jobs/new/", job_form(lab, interruption="uninterrupted", slice_s="nonsense"))
    assert Job.objects.get().slice_s is None


def test_the_quote_puts_both_ways_in_words_and_warns_of_a_short_budget(lab, browse):
    lab.fund(lab.vision, hours=40)
    typed = job_form(lab, interruption="uninterrupted", time_limit_s="1d")
    quote = browse(lab.bob).post("/jobs/new/quote/", typed).text

    assert "Nothing preempts it for 1d, if" in quote
    assert "After 2h it can be preempted" in quote
    assert quote.count("should start") == 2
    assert "last for 10h of its 1d" in quote


@pytest.mark.parametrize(("button", "expected"), [("finish", "finished"), ("release", "waiting")])
def test_the_page_asks_whether_a_job_finished(lab, browse, button, expected):
    job = lab.start(lab.bob)
    browse(lab.bob).post(f"/jobs/{job.pk}/drill/")
    lab.dispatch()
    lab.cluster.exit(job, saved=False)
    lab.dispatch()
    page = browse(lab.bob).get(job.get_absolute_url()).text
    assert "Did it finish?" in page
    assert f"/jobs/{job.pk}/{button}/" in page

    browse(lab.bob).post(f"/jobs/{job.pk}/{button}/")
    assert state(job) == expected


def test_a_job_can_be_cancelled_from_its_page_until_it_has_been(lab, browse):
    lab.fund_halves()
    running, waiting = lab.start(lab.bob), lab.submit(lab.bob)
    client = browse(lab.bob)

    def offers_cancel(job):
        return f"/jobs/{job.pk}/cancel/" in client.get(job.get_absolute_url()).content.decode()

    assert (offers_cancel(running), offers_cancel(waiting)) == (True, True)
    for job in (running, waiting):
        client.post(f"/jobs/{job.pk}/cancel/")
    assert (offers_cancel(running), offers_cancel(waiting)) == (False, False)
