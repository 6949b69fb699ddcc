"""A start is a range, and nothing in it is at odds with what the portal already knows."""

from dataclasses import replace
from datetime import timedelta
from subprocess import CalledProcessError

import pytest

from gpuportal.cli.commands.jobs import describe_outlook
from gpuportal.core import clock
from gpuportal.core.lib.start_range import describe_range
from scheduling import tasks
from scheduling.backends.submissions import Intake
from scheduling.explanations.waiting import waits_of
from scheduling.forecasts import estimates
from scheduling.models import Estimate, Forecast, Job, Node
from scheduling.selectors.snapshots import take_snapshot
from scheduling.services import jobs
from scheduling.services.repairs import maintenance, nodes
from scheduling.simulator.forecasting import own_process
from scheduling.simulator.forecasting.forecast import forecast
from tests.fake_cluster import outside_work
from tests.lab import HOUR, MORNING, days, last_run, state


def wait_of(lab, job):
    lab.dispatch()
    tasks.forecast_all()
    job.refresh_from_db()
    return waits_of([job])[job.pk]


def minutes(outlook):
    return tuple(
        at and (at - clock.now()) / timedelta(minutes=1) for at in (outlook.starts_at, outlook.latest_at)
    )


def estimate_of(draft):
    estimates.estimate(draft)
    for estimate_id in Estimate.objects.values_list("id", flat=True):
        tasks.forecast_estimate(estimate_id)
    return estimates.estimate(draft)


def draft(lab, gpus=8):
    return jobs.draft_job(actor=lab.alice, project=lab.chat, pool=lab.pool, gpus=gpus, slice_s=HOUR)


def occupy(cluster, node, *, for_minutes):
    ends_by = for_minutes and clock.now() + timedelta(minutes=for_minutes)
    work = replace(outside_work(node, gpus=8, ends_by=ends_by), nodes=[node])
    cluster.outside = [*(other for other in cluster.outside if other.key != node), work]
    cluster.change_gpus(node, range(8), outside_holder=f"carol (job {node})")


@pytest.fixture
def behind_new_slices(lab):
    lab.fund_halves()
    lab.start(lab.bob, gpus=16, slice="8h")
    return lab.submit(lab.alice, gpus=8)


def test_behind_slices_that_have_just_begun_the_range_ends_with_them_and_does_not_slide(
    lab, behind_new_slices
):
    first = wait_of(lab, behind_new_slices)
    lab.wait("5m")
    later = wait_of(lab, behind_new_slices).outlook

    assert first.outlook.starts_at == MORNING + timedelta(hours=2)
    assert first.outlook.latest_at == first.promised_at == MORNING + timedelta(hours=8, minutes=2)
    assert (later.starts_at, later.latest_at) == (first.outlook.starts_at, first.outlook.latest_at)


def test_pages_the_api_and_the_terminal_give_the_same_range(lab, behind_new_slices, browse, api):
    job = behind_new_slices
    wait_of(lab, job)

    for path in (job.get_absolute_url(), "/", "/jobs/"):
        assert "in 2h to 8h 5m" in browse(lab.alice).get(path).text
    outlook = api(lab.alice).get(f"/api/v1/jobs/{job.pk}/").json()["wait"]["outlook"]
    assert (outlook["starts_at"], outlook["latest_at"]) == ("2027-03-01T11:00:00Z", "2027-03-01T17:02:00Z")
    assert describe_outlook(outlook) == "in 2h to 8h 5m"


def test_a_draft_gets_a_range_too(lab, behind_new_slices):
    jobs.cancel_job(actor=lab.alice, job=behind_new_slices)
    assert minutes(estimate_of(draft(lab))) == (120, 482)


def test_a_drafts_answer_does_not_outlast_the_runs_that_it_counted_on(lab, behind_new_slices):
    jobs.cancel_job(actor=lab.alice, job=behind_new_slices)
    assert estimate_of(draft(lab)).is_immediate is False
    lab.sleep("15s")
    assert estimates.estimate(draft(lab)) is not None

    lab.cluster.exit(Job.objects.get(state="running"))
    lab.dispatch()

    assert estimates.estimate(draft(lab)) is None
    assert estimate_of(draft(lab)).is_immediate


def test_a_forecast_that_was_stored_without_latest_starts_is_bounded_by_the_promise(lab, behind_new_slices):
    wait_of(lab, behind_new_slices)
    Forecast.objects.update(latest={})
    assert minutes(waits_of([behind_new_slices])[behind_new_slices.pk].outlook) == (120, 482)


@pytest.mark.parametrize("limit", ["time_limit_s", "engine_limit_s"])
def test_the_time_limit_of_the_run_in_the_way_bounds_the_wait(lab, limit):
    lab.fund(lab.vision, 16)
    in_the_way = lab.start(lab.bob, gpus=16)
    Job.objects.filter(pk=in_the_way.pk).update(**{limit: 4 * HOUR})
    lab.wait("3h50m")

    outlook = wait_of(lab, lab.submit(lab.bob, gpus=16)).outlook

    assert minutes(outlook) == (11, 12)
    assert outlook.range_in_words == "in about 11m"


def test_an_allocation_that_begins_in_an_hour_is_foreseen(lab):
    lab.fund(lab.vision, 8)
    lab.fund(lab.language, 8)
    lab.fund(lab.chat, 8, period=days(7, after=1))
    lab.start(lab.bob, gpus=16)
    lab.wait("14h")
    job = lab.submit(lab.alice, gpus=8)

    outlook = wait_of(lab, job).outlook

    assert minutes(outlook) == (61, 61.5)
    lab.wait("1h")
    lab.wait("2m", every="30s")
    assert outlook.starts_at <= last_run(job).started_at <= outlook.latest_at


def test_the_end_of_the_allocation_that_protects_a_run_is_foreseen(lab):
    lab.fund(lab.vision, 8, period=days(1))
    lab.fund(lab.language, 8)
    lab.fund(lab.chat, 8)
    lab.start(lab.bob, gpus=8, slice=None)
    lab.wait("14h")

    assert minutes(wait_of(lab, lab.submit(lab.alice, gpus=16)).outlook) == (61, 61.5)


def test_behind_outside_jobs_it_is_told_so_and_starts_when_enough_of_them_end(lab, cluster):
    lab.fund_halves()
    occupy(cluster, "n1", for_minutes=40)
    occupy(cluster, "n2", for_minutes=55)
    small, large = lab.submit(lab.alice, gpus=8, time_limit_s=300), lab.submit(lab.bob, gpus=16)

    wait = wait_of(lab, small)

    assert wait.sentence.startswith("Work that the portal did not start is on the nodes that it needs.")
    assert "09:40" in wait.sentence
    assert minutes(wait.outlook) == (40, 41)
    assert "09:55" in wait_of(lab, large).sentence
    assert minutes(wait_of(lab, large).outlook) == (55, 56)


def test_an_outside_jobs_new_time_limit_is_followed(lab, cluster):
    occupy(cluster, "n1", for_minutes=40)
    job = lab.submit(lab.bob, gpus=16)
    lab.dispatch()
    occupy(cluster, "n1", for_minutes=90)

    assert minutes(wait_of(lab, job).outlook) == (90, 91)


def test_outside_work_that_holds_only_cpus_is_named_too(lab, cluster):
    for name in cluster.nodes:
        cluster.change_node(name, cpus=4, outside_cpus=60)
    lab.dispatch()

    assert wait_of(lab, lab.submit(lab.bob, cpus_per_gpu=8)).reason.why == "outside_work"


def hand_back(lab):
    lab.cluster.intake = Intake([], [], handed_back=True)


def cut_off(lab):
    lab.cluster.is_down = True


def pause(lab):
    maintenance.pause_pool(actor=lab.on_call, pool=lab.pool, reason="Storage.")


def drain(lab):
    for node in Node.objects.all():
        nodes.drain_node(actor=lab.on_call, node=node, reason="Fans.")


def occupy_for_good(lab):
    for name in lab.cluster.nodes:
        occupy(lab.cluster, name, for_minutes=None)


@pytest.mark.parametrize("terms", [{}, {"funded": False}, {"slice": None, "gpus": 16}], ids=str)
@pytest.mark.parametrize(
    ("trouble", "sentence", "cause"),
    [
        (hand_back, "The cluster h100 has been handed back", "handed back"),
        (cut_off, "The cluster h100 cannot be reached", "cannot be reached"),
        (pause, "has paused this pool", "paused"),
        (drain, "too few usable GPUs", "in service"),
        (occupy_for_good, "cannot tell when that will end", "outside work"),
    ],
)
def test_a_wait_that_only_somebody_can_end_has_its_cause_and_no_date(lab, terms, trouble, sentence, cause):
    lab.fund_halves()
    trouble(lab)

    wait = wait_of(lab, lab.submit(lab.alice, **terms))

    assert sentence in wait.sentence
    for outlook in (wait.outlook, estimate_of(draft(lab))):
        assert (outlook.starts_at, outlook.latest_at, outlook.looked_until) == (None, None, clock.now())
        assert cause in outlook.no_date_because


def test_an_answer_from_before_a_pause_is_not_shown_during_it(lab):
    assert estimate_of(draft(lab)).is_immediate
    pause(lab)
    assert estimates.estimate(draft(lab)) is None


def test_a_handed_back_partition_gives_no_date_on_the_page_or_in_the_terminal(lab, browse, api):
    hand_back(lab)
    job = lab.submit(lab.alice)
    wait_of(lab, job)

    assert "at no known time" in browse(lab.alice).get(job.get_absolute_url()).text
    outlook = api(lab.alice).get(f"/api/v1/jobs/{job.pk}/").json()["wait"]["outlook"]
    assert describe_outlook(outlook) == "at no known time, because its partition is handed back to Slurm"


@pytest.mark.parametrize("funded", [True, False])
def test_in_an_empty_pool_under_maintenance_a_job_starts_when_that_ends(lab, funded):
    lab.fund_halves()
    window = {"starts_at": MORNING, "ends_at": MORNING + timedelta(hours=2), "reason": "Power"}
    maintenance.plan_maintenance(actor=lab.on_call, pool=lab.pool, **window)

    wait = wait_of(lab, lab.submit(lab.alice, funded=funded))

    assert "maintenance" in wait.sentence
    assert minutes(wait.outlook) == (120, 121)


def test_a_job_held_back_by_the_cap_starts_by_the_limit_of_its_projects_own_run(lab):
    lab.fund_halves()
    lab.start(lab.bob, gpus=8, slice=None, time_limit_s=24 * HOUR)
    job = lab.submit(lab.bob, gpus=8, slice=None)

    wait = wait_of(lab, job)

    assert wait.reason.why == "protection_cap"
    assert minutes(wait.outlook) == (120, 24 * 60 + 1)
    lab.wait("24h")
    lab.wait("1m", every="30s")
    assert state(job) == "running"


@pytest.mark.parametrize(
    ("earliest_s", "latest_s", "words"),
    [
        (0, 0, "at once"),
        (-5, 8 * HOUR, "within 8h"),
        (17, 22, "in about 15s"),
        (2 * HOUR + 10, None, "in 2h or later"),
        (600, 3 * 24 * HOUR + 120, "in 10m to 3d 1h"),
    ],
)
def test_a_range_in_words(earliest_s, latest_s, words):
    assert describe_range(earliest_s, latest_s, at_once="at once") == words


def test_the_queue_is_forecast_again_after_a_change_and_otherwise_seldom(lab, behind_new_slices):
    def is_renewed_after(duration):
        lab.wait(duration)
        tasks.forecast_all()
        return Forecast.objects.get().made_at == clock.now()

    assert is_renewed_after("1s")
    assert not is_renewed_after("90s")
    lab.submit(lab.alice)
    assert is_renewed_after("1s")
    assert not is_renewed_after("2m")
    assert is_renewed_after("1s")


def test_a_job_is_forecast_as_soon_as_its_back_off_ends(lab, behind_new_slices):
    job = lab.submit(lab.sam, funded=False)
    Job.objects.filter(pk=job.pk).update(not_before=MORNING + timedelta(seconds=10))
    wait_of(lab, job)
    lab.sleep("10s")
    assert wait_of(lab, job).outlook is not None


def test_a_jobs_page_tries_alternatives_only_when_asked(lab, behind_new_slices, browse):
    wait_of(lab, behind_new_slices)
    alice, path = browse(lab.alice), behind_new_slices.get_absolute_url()

    assert '<a class="button" href="?sooner=1">' in alice.get(path).text
    assert not Estimate.objects.exists()

    assert f'hx-get="{path}?sooner=1"' in alice.get(f"{path}?sooner=1").text
    assert Estimate.objects.count() == 3
    assert "sooner" not in browse(lab.sam).get(path).text


def test_a_forecast_in_its_own_process_is_the_same_and_cannot_outgrow_its_memory(
    lab, behind_new_slices, monkeypatch, capfd
):
    snapshot = take_snapshot(lab.pool, clock.now())
    outlook = own_process.forecast_in_own_process(snapshot, [])
    assert outlook == forecast(snapshot)
    assert list(outlook.starts) == [behind_new_slices.pk]

    monkeypatch.setattr(own_process, "MOST_MEMORY_BYTES", 2**25)
    # One large piece, since Python fails in various ways when its small ones run out.
    huge = replace(snapshot.waiting[0], labels=frozenset({"x" * 2**25}))
    with pytest.raises(CalledProcessError):
        own_process.forecast_in_own_process(replace(snapshot, waiting=[huge]), [])
    assert "MemoryError" in capfd.readouterr().err
