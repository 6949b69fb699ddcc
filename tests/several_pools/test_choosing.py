"""Which of its pools a job starts in."""

from datetime import timedelta

from django.db import connection
from django.test.utils import CaptureQueriesContext

from budgets.services import accounts
from gpuportal.core import clock
from metrics.pyramid.demand import asks_during
from metrics.pyramid.spans import Window, area
from scheduling.backends.submissions import Intake
from scheduling.explanations.waiting import waits_of
from scheduling.models import Demand, Reservation, Run
from scheduling.services import jobs, runs
from scheduling.services.repairs.maintenance import pause_pool
from tests.lab import HOUR, charged, days, last_run, news
from tests.pipelines.helpers import running, sweep_of
from tests.scheduling.test_engine_limits import ChatsLimit


def reasons(job):
    job.refresh_from_db()
    return {each.pool.name: each.sentence for each in waits_of([job])[job.pk].by_pool}


def promises():
    return list(Reservation.objects.values_list("job", "job__pool__name"))


def test_the_earlier_pool_wins_when_both_are_free(two, order):
    job, reverse = two.submit(), two.submit(two.both[::-1])
    two.cycle(*order)
    assert (two.where(job), two.where(reverse), Run.objects.count()) == ("h100", "a100", 2)


def test_the_earlier_pool_wins_when_both_come_free_at_once(two, order):
    fillers = [two.fill(pool) for pool in two.both]
    job = two.submit()
    two.cycle()
    two.lab.sleep("10m")
    for each in fillers:
        two.end(each)

    two.cycle(*order)
    assert two.where(job) == "h100"


def test_it_starts_in_the_later_pool_if_that_can_first_and_is_charged_there(two, order):
    filler = two.fill(two.h100, funded=True)
    job = two.submit(gpus=2)
    two.cycle(*order)
    assert (two.where(job), job.pool) == ("a100", two.a100)

    two.wait("10m")
    for each in (job, filler):
        two.end(each)
    two.cycle()
    assert (charged(two.hours["a100"]), charged(two.hours["h100"])) == (2 * 600, 16 * 600)


def test_a_paused_or_unreachable_earlier_pool_does_not_hold_it_back(two):
    two.fakes["h100"].is_down = True
    two.cycle(two.h100)
    first = two.submit()
    two.cycle(two.a100)
    two.fakes["h100"].is_down = False
    two.cycle(two.h100)
    pause_pool(actor=two.lab.on_call, pool=two.h100, reason="Cooling.")
    second = two.submit()
    two.cycle(two.a100)

    assert (two.where(first), two.where(second)) == ("a100", "a100")


def test_a_stalled_earlier_pool_holds_it_back_only_for_seconds(two):
    two.cycle()
    job = two.submit()
    two.wait("10s", two.a100)
    assert two.where(job) == "waiting"

    two.wait("6s", two.a100, two.a100)
    assert two.where(job) == "a100"


def test_nobody_is_preempted_while_another_of_its_pools_has_free_gpus(two, order):
    spare = two.fill(two.h100, funded=False)
    job = two.submit(gpus=4)
    two.cycle(*order)
    assert (two.where(job), last_run(spare).stop, promises()) == ("a100", "", [])


def test_only_one_pool_preempts_for_it(two, order):
    spares = [two.fill(pool, funded=False) for pool in two.both]
    job = two.submit(gpus=4)
    two.cycle(*order)

    assert [last_run(each).stop for each in spares] == ["preemption", ""]
    assert reasons(job)["a100"] == "GPUs are being freed for it in h100, so it starts there."
    two.end(spares[1])
    two.cycle()
    assert two.where(job) == "waiting"  # or its victim would have yielded for nothing
    two.end(spares[0])
    two.cycle()
    assert two.where(job) == "h100"


def test_only_the_pool_that_can_promise_it_sooner_keeps_gpus_for_it(two, order):
    two.fill(two.h100, slice_s=4 * HOUR)
    two.fill(two.a100, slice_s=HOUR)
    job = two.submit(gpus=4, priority=1)
    two.cycle(*order)

    assert promises() == [(job.pk, "a100")]
    assert reasons(job)["h100"].startswith("Another of its pools can start it sooner.")
    assert "it is promised a start by" in reasons(job)["a100"]


def test_its_promise_is_released_without_a_word_when_it_starts_elsewhere(two):
    long = two.fill(two.h100, slice_s=4 * HOUR)
    short = two.fill(two.a100, slice_s=HOUR)
    job = two.submit(gpus=4, priority=1)
    two.cycle()
    two.end(long)
    two.cycle()
    assert (two.where(job), promises()) == ("h100", [])

    two.wait("2h")
    assert last_run(short).stop == ""
    assert not [text for text in news(two.lab.bob) if "promised" in text]


def test_a_funded_job_passes_over_a_pool_in_which_it_would_be_spare(two):
    two.lab.fund(two.lab.language, 8)
    two.lab.fund(two.lab.chat, 8)
    two.fill(two.h100)
    chats = {"actor": two.lab.alice, "project": two.lab.chat}
    job, spare = two.submit(**chats), two.submit(**chats, funded=False)
    without_hours = two.submit(actor=two.lab.sam, project=two.lab.speech)
    two.cycle()

    assert list(map(two.where, (job, spare, without_hours))) == ["waiting", "a100", "a100"]
    assert "too few free hours here" in reasons(job)["a100"]
    pause_pool(actor=two.lab.on_call, pool=two.h100, reason="Cooling.")
    two.wait("15s")
    assert (two.where(job), last_run(job).funded) == ("a100", False)


def test_after_a_preemption_it_goes_on_in_another_pool_that_has_its_saves(two):
    job = two.submit(gpus=2)
    two.cycle()
    two.wait("10m")
    runs.drill(actor=two.lab.bob, job=job)
    two.cycle()
    pause_pool(actor=two.lab.on_call, pool=two.h100, reason="Cooling.")
    two.end(job)
    two.cycle()
    assert (two.where(job), job.cluster.name) == ("a100", "a100")

    two.wait("5m")
    two.end(job)
    two.cycle()
    assert (charged(two.hours["h100"]), charged(two.hours["a100"])) == (2 * 600, 2 * 300)
    asked = [
        (each.pool.name, (each.ends_at - each.starts_at).seconds) for each in Demand.objects.order_by("id")
    ]
    assert asked == [("h100", 600), ("a100", 300)]


def test_the_past_is_told_by_the_pool_of_each_run(two, api):
    job = two.submit(gpus=2, name="mover")
    two.cycle()
    two.wait("10m")
    then = clock.now() - timedelta(minutes=5)
    runs.drill(actor=two.lab.bob, job=job)
    two.cycle()
    pause_pool(actor=two.lab.on_call, pool=two.h100, reason="Cooling.")
    two.end(job)
    two.cycle()
    two.wait("5m")

    (hit,) = api(two.lab.bob).get("/api/v1/search/", {"q": "mover", "at": then.isoformat()}).json()["results"]
    assert hit["gpus"] == {"h100": 2}
    day = Window.of(days(1))
    assert [area(ask.span) for pool in two.both for ask in asks_during(pool, day)] == [2 * 600, 2 * 300]


def test_it_stays_with_its_saves_if_the_other_pool_cannot_reach_them(two):
    two.make("slurm", a100={"partition": "a100", "slurm_conf": "/etc/slurm.conf"})
    job = two.submit()
    two.cycle()
    runs.drill(actor=two.lab.bob, job=job)
    two.cycle()
    pause_pool(actor=two.lab.on_call, pool=two.h100, reason="Cooling.")
    two.end(job)
    two.cycle()

    assert two.where(job) == "waiting"
    assert "could not reach its checkpoint folder" in reasons(job)["a100"]


def test_after_a_failed_start_it_tries_its_next_pool(two):
    two.fakes["h100"].refusal = "No such account."
    job = two.submit()
    two.cycle(*two.both * 3)
    two.wait("10s")
    assert [run.cluster.name for run in job.runs.order_by("number")] == ["h100", "a100"]


def test_a_limit_of_one_engines_keeps_it_out_of_that_pool_alone(two, order):
    two.fakes["h100"].intake = Intake([], limits=ChatsLimit(1))
    first, second = (two.submit(actor=two.lab.alice, project=two.lab.chat, gpus=gpus) for gpus in (1, 2))
    two.cycle(*order)
    assert (two.where(first), two.where(second)) == ("h100", "a100")


def test_a_slice_that_is_too_long_for_one_pool_is_uninterrupted_only_there(two):
    two.lab.configure(max_slice_s=HOUR)
    jobs_ = [two.submit(pools, slice_s=2 * HOUR) for pools in (two.both, two.both[::-1])]
    two.cycle()
    assert [last_run(job).is_uninterrupted for job in jobs_] == [True, False]


def test_a_held_or_cancelled_job_starts_in_neither_pool(two):
    held, cancelled = two.submit(), two.submit()
    jobs.hold_job(actor=two.lab.bob, job=held)
    jobs.cancel_job(actor=two.lab.bob, job=cancelled)
    two.fill(two.h100)
    two.cycle()
    assert (two.where(held), two.where(cancelled)) == ("held", "cancelled")

    jobs.release_job(actor=two.lab.bob, job=held)
    two.cycle(two.a100)
    assert two.where(held) == "a100"


def test_the_later_pool_does_not_start_the_job_of_someone_who_has_left(two):
    job = two.submit()
    pause_pool(actor=two.lab.on_call, pool=two.h100, reason="Cooling.")
    accounts.remove_member(actor=two.lab.director, account=two.lab.vision, user=two.lab.bob)
    two.cycle(two.a100)
    assert two.where(job) == "held"


def test_a_sweep_fills_the_earlier_pool_and_spills_into_the_later(two, order):
    _, members = sweep_of(two.lab, 4, pool=two.both, gpus=8)
    two.cycle(*order)
    assert list(map(two.where, members)) == ["h100", "h100", "a100", "waiting"]


def test_a_sweeps_limit_counts_all_of_its_pools(two, order):
    sweep, members = sweep_of(two.lab, 8, pool=two.both, gpus=4, max_running=5)
    two.cycle(*order)
    assert list(map(two.where, running(sweep))) == [*["h100"] * 4, "a100"]

    two.end(members[4])
    two.cycle(*order)
    assert running(sweep) == [*members[:4], members[5]]


def test_a_child_is_unblocked_by_any_of_its_pools(two):
    parent = two.submit(two.a100)
    child = two.submit(after=[str(parent.pk)])
    two.cycle()
    two.wait("1m", two.a100)
    two.end(parent)
    two.cycle(two.a100)
    assert two.where(child) == "a100"


def test_pools_with_no_open_job_in_common_make_the_same_queries_as_before(two):
    def queries_of_a_cycle():
        two.cycle()
        with CaptureQueriesContext(connection) as queries:
            two.lab.full_cycle()
        return len(queries)

    two.fill(two.h100)
    two.submit(two.h100)
    before = queries_of_a_cycle()
    job = two.submit(funded=False, gpus=8)
    assert queries_of_a_cycle() > before

    two.end(job)
    assert queries_of_a_cycle() == before
