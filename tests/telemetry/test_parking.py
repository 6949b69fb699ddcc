"""Parked jobs, underused jobs and stray processes."""

import pytest
from django.core.exceptions import PermissionDenied

from gpuportal.core import audit
from metrics import tasks
from metrics.collector.batch import Process
from metrics.models import Flag
from metrics.parking.exemptions import ask_for_exemption, decide_exemption
from tests.fake_cluster import outside_work
from tests.lab import last_run, news, state

ON_N1 = {"excluded_nodes": ["n2"]}


@pytest.fixture
def job(lab):
    lab.fund_halves()
    return lab.start(lab.alice, gpus=8, slice="30m", name="notebook", **ON_N1)


def flags():
    return list(Flag.objects.raised().values_list("kind", flat=True))


def test_an_hour_of_idleness_is_flagged_once_with_its_cost_until_a_gpu_works(
    lab, collector, job, browse, api
):
    collector.watch("59m 30s")
    assert flags() == []
    collector.watch("30s")
    assert last_run(job).parked_since == last_run(job).started_at
    collector.watch("3h")
    [told] = news(lab.alice)
    assert (
        "Its 8 GPUs have been idle for 1h, which has cost 8 GPU-hours, all charged to language/chat" in told
    )
    assert not last_run(job).kill_at
    assert "cost 32 GPU-hours" in browse(lab.bob).get(f"/jobs/{job.pk}/activity/").text
    assert "notebook" in browse(lab.bob).get("/idle/").text
    [row] = api(lab.bob).get("/api/v1/flags/").json()["results"]
    assert (row["job"], row["kind"], row["idle_gpu_seconds"]) == (job.pk, "parked", 32 * 3600)
    activity = api(lab.bob).get(f"/api/v1/jobs/{job.pk}/activity/").json()
    assert activity == {"busy_gpu_seconds": 0, "idle_gpu_seconds": 32 * 3600, "unknown_gpu_seconds": 0}

    collector.watch("30s", *[50] * 8)
    assert (flags(), last_run(job).parked_since) == ([], None)


@pytest.mark.parametrize("interruption", ["busy", "unknown", "silence"])
def test_the_hour_must_be_unbroken(lab, collector, job, interruption):
    collector.watch("40m")
    if interruption == "silence":
        lab.sleep("3m")
    else:
        collector.watch("30s", *[50 if interruption == "busy" else None] * 8)
    collector.watch("40m")
    assert flags() == []


def test_unknown_is_never_parked_and_a_flag_goes_when_samples_do(lab, collector, job):
    collector.watch("2h", *[None] * 8)
    assert flags() == []
    collector.watch("1h")
    assert flags() == ["parked"]
    collector.watch("3m", nodes=[])
    assert (flags(), last_run(job).parked_since) == ([], None)


def test_a_gang_is_parked_only_if_every_node_is_seen_idle(lab, collector):
    gang = lab.start(lab.alice, gpus=16)
    collector.watch("1h")
    assert (flags(), last_run(gang).parked_since) == ([], None)
    collector.watch("1h", nodes=["n1", "n2"])
    assert flags() == ["parked"]


def test_a_run_does_not_inherit_the_idleness_of_the_one_before(lab, collector, job):
    collector.watch("50m")
    lab.cluster.exit(job)
    lab.dispatch()
    lab.start(lab.bob, gpus=8, **ON_N1)
    collector.watch("50m")
    assert flags() == []


def test_using_one_of_eight_gpus_is_flagged_but_is_not_parked(lab, collector, job):
    lab.configure(stop_parked=True)
    collector.watch("1h", *[90] * 7)
    assert flags() == []
    collector.watch("1h", 90)
    assert (flags(), last_run(job).parked_since) == (["underused"], None)
    assert "7 of its 8 GPUs have been idle for 1h" in news(lab.alice)[0]


def test_a_pool_that_opts_in_stops_it_after_a_second_warning(lab, collector, job):
    lab.configure(stop_parked=True)
    for duration, told in [("1h", 1), ("29m 30s", 1), ("30s", 2), ("29m 30s", 2)]:
        collector.watch(duration)
        assert (len(news(lab.alice)), last_run(job).kill_at) == (told, None)
    assert "Second warning" in news(lab.alice)[1]
    collector.watch("30s")
    assert "being stopped" in news(lab.alice)[2]
    lab.wait("10m", every="5m")
    assert state(job) == "held"
    assert {"flag.parked", "flag.warn_again", "job.stop_parked"} <= {
        each.action for each in audit.history(job)
    }


def test_it_is_never_stopped_inside_its_slice(lab, collector):
    lab.fund_halves()
    lab.configure(stop_parked=True)
    job = lab.start(lab.alice, slice="4h", **ON_N1)
    for _ in range(7):
        collector.watch("30m")
    assert "from 13:00" in news(lab.alice)[-1]
    assert not last_run(job).kill_at
    collector.watch("30m")
    assert last_run(job).kill_at


def test_an_exemption_needs_granting_and_expires(lab, collector, job, browse):
    lab.configure(stop_parked=True)
    collector.watch("1h")
    browse(lab.alice).post(f"/jobs/{job.pk}/exemption/", {"length_s": "3h", "reason": "A <b>demo</b>."})
    assert "may hold idle GPUs for 3h" in news(lab.manager)[-1]
    assert last_run(job).parked_since
    page = browse(lab.manager).get(f"/jobs/{job.pk}/activity/").text
    assert "Grant</button>" in page
    assert "A &lt;b&gt;demo" in page

    browse(lab.manager).post(f"/exemptions/{job.exemptions.get().pk}/grant/")
    assert (flags(), last_run(job).parked_since) == ([], None)
    collector.watch("2h 59m 30s")
    assert flags() == []
    collector.watch("30s")
    assert (flags(), last_run(job).kill_at) == (["parked"], None)


def test_asking_and_deciding_through_the_api(lab, job, api):
    def ask(user, **changes):
        return api(user).post(
            "/api/v1/exemptions/", {"job": job.pk, "length": "2h", "reason": "Demo."} | changes
        )

    assert ask(lab.amir).status_code == 403
    assert "from 1m to 7d" in ask(lab.alice, length="8d").json()["error"]["fields"]["length"][0]
    url = f"/api/v1/exemptions/{ask(lab.alice).json()['id']}"
    assert ask(lab.alice).status_code == 409
    assert api(lab.on_call).post(f"{url}/refuse/").json()["state"] == "refused"
    assert api(lab.manager).post(f"{url}/grant/").status_code == 409
    assert "refused the exemption" in news(lab.alice)[-1]


def test_nobody_exempts_their_own_job(lab, job):
    exemption = ask_for_exemption(actor=lab.alice, job=job, length_s=3600, reason="Demo.")
    lab.alice.is_on_call = True
    with pytest.raises(PermissionDenied):
        decide_exemption(actor=lab.alice, exemption=exemption, granted=True)


def test_a_process_on_a_gpu_that_no_run_holds_is_flagged_with_its_owner(lab, collector, browse):
    processes = [Process(4242, "carol", "python")]
    collector.watch("2m", processes=processes)
    assert flags() == []
    collector.watch("30s", processes=processes)
    collector.watch("5m", processes=processes)
    assert news(lab.on_call) == ["Process 4242 (python) of carol is on n1 GPU 0, which no run holds."]
    assert "carol" in browse(lab.bob).get("/idle/").text
    collector.watch("30s", processes=[])
    assert flags() == []


def test_a_runs_own_process_is_no_stray(collector, job):
    collector.watch("10m", 90, processes=[Process(4242, "alice", "python")])
    assert flags() == []


def test_on_a_watched_cluster_an_idle_job_is_flagged_and_its_process_is_no_stray(lab, collector):
    collector.become("slurm")
    lab.pool.clusters.update(governed_since=None)
    lab.bob.unix_account = "carol"
    lab.bob.save()
    lab.cluster.outside = [outside_work("7")]
    lab.cluster.change_gpus("n1", [0], outside_holder="carol (job 7)")
    lab.dispatch()
    collector.watch("1h", processes=[Process(4242, "carol", "python")])
    assert flags() == ["parked"]
    assert "Your job 7 on h100 is parked" in news(lab.bob)[0]

    lab.cluster.outside = []
    lab.dispatch()
    tasks.review_flags()
    assert flags() == []


def test_a_parked_uninterrupted_run_loses_its_protection_after_a_warning(lab, collector):
    lab.fund_halves()
    parked = lab.start(lab.alice, gpus=8, slice=None, **ON_N1)
    claim = lab.submit(lab.bob, gpus=8, **ON_N1)
    collector.watch("1h")
    assert "protection" in news(lab.alice)[-1]
    collector.watch("29m")
    assert last_run(parked).phase == "in_slice"

    collector.watch("1m")
    lab.wait("2m", every="1m")
    assert (state(claim), state(parked)) == ("running", "held")


def test_it_is_protected_again_when_its_gpus_work_and_nobody_has_wanted_them(lab, collector):
    lab.fund_halves()
    job = lab.start(lab.alice, gpus=8, slice=None, **ON_N1)
    until = last_run(job).slice_ends_at
    collector.watch("1h")
    collector.watch("30m")
    assert last_run(job).phase == "past_slice"

    collector.watch("30s", *[50] * 8)
    lab.dispatch()
    assert last_run(job).slice_ends_at == until
