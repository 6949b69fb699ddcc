"""Samples on their way in, and whose they are."""

from datetime import timedelta
from io import StringIO

import pytest
from django.core.management import call_command
from rest_framework.test import APIClient

from gpuportal.core import clock
from gpuportal.core.services.machine_tokens import create_machine_token, live_machine_tokens
from metrics import idleness, tasks
from metrics.models import NodeHour, NodeSample, RunActivity
from metrics.telemetry.readings import latest_readings, utilization_series
from scheduling.backends.protocol import OutsideReport
from scheduling.models import Gpu, Node, OutsideRun
from tests.fake_cluster import outside_work
from tests.lab import last_run

ON_N1 = {"excluded_nodes": ["n2"]}
URL = "/api/v1/samples/"


def activity(**holder):
    rows = RunActivity.objects.filter(**holder).order_by("day")
    return list(rows.values_list("busy_gpu_seconds", "idle_gpu_seconds"))


def test_only_a_live_collecting_token_posts_and_it_can_do_nothing_else(lab, collector, api, browse):
    assert collector.post(collector.sample()).status_code == 202
    for url in ("/api/v1/jobs/", "/api/v1/flags/", "/api/v1/machine-tokens/"):
        assert collector.client.get(url).status_code == 401
    assert collector.client.get("/gpus/").status_code == 302

    _, reader = create_machine_token(actor=lab.director, name="Prometheus", scope="metrics")
    others = [api(lab.director), APIClient(), APIClient(headers={"Authorization": f"Bearer {reader}"})]
    assert [client.post(URL, {}).status_code for client in others] == [401] * 3
    browse(lab.director).post(f"/settings/machine-tokens/{collector.token.pk}/revoke/")
    assert collector.post(collector.sample()).status_code == 401


def test_a_token_is_shown_once_and_the_command_can_replace_one(lab, browse):
    director = browse(lab.director)
    assert "gpum_" in director.post("/settings/machine-tokens/", {"name": "nodes", "scope": "collect"}).text
    assert "gpum_" not in director.get("/settings/machine-tokens/").text
    call_command("machine_token", "nodes", "--scope=collect", "--replace", stdout=StringIO())
    assert [token.created_by for token in live_machine_tokens()] == [None]


def test_a_bad_batch_is_refused_with_its_cause(collector):
    good = collector.sample()
    for response, cause in [
        (collector.post(collector.sample(101)), "<= 100 - at `$.samples[0].gpus[0].utilization`"),
        (collector.post(good, node="n9"), "no node named n9"),
        (collector.post(good, node="n\0"), "$.node"),
        (collector.post(good, cluster="other"), "The cluster other has no node"),
        (collector.post(collector.sample(ago=-61)), "Check the node's clock"),
        (collector.post(collector.sample(ago=86_401)), "up to 1d old"),
        (collector.post(*[good] * 121), "length <= 120"),
        (collector.client.post(URL, b"{", content_type="application/json"), "not a batch"),
        (collector.client.post(URL, b" " * 2**21, content_type="application/json"), "at most 1,048,576"),
    ]:
        assert response.status_code == 400
        assert cause in response.json()["error"]["message"]
    assert not NodeSample.objects.exists()


def test_a_name_that_two_clusters_have_needs_the_cluster(lab, collector):
    other = lab.add_cluster("second")
    assert "Give --cluster" in collector.post(collector.sample()).text
    assert collector.post(collector.sample(), node="n1.example.org", cluster="second").status_code == 202
    assert NodeSample.objects.get().node.cluster == other


def test_posting_takes_three_queries(collector, django_assert_num_queries):
    collector.become("slurm")
    with django_assert_num_queries(3):
        collector.post(*(collector.sample(ago=ago) for ago in (0, 30, 60)))


def test_idle_hours_come_from_samples_and_without_them_are_unknown(lab, collector):
    parents = lab.fund(lab.language, 8)
    allocation, unsampled = lab.fund(lab.chat, 4), lab.fund(lab.speech, 4)
    job = lab.start(lab.alice, gpus=3, **ON_N1)
    lab.start(lab.sam, excluded_nodes=["n1"])
    collector.see(90, 0, None)
    lab.sleep("1h")  # which the next sample cannot speak for
    collector.see(90, 4, None)

    assert activity() == activity(run__job=job) == [(60, 60)]
    found = idleness.idleness([allocation, parents, unsampled])
    assert found[allocation.pk] == found[parents.pk] == idleness.Idleness(sampled=120, idle=60)
    assert found[unsampled.pk].sampled == 0


def test_late_samples_belong_to_who_held_the_gpu_then_and_count_once(lab, collector):
    first = lab.start(lab.alice, **ON_N1)
    lab.sleep("70s")
    lab.cluster.exit(first)
    lab.dispatch()
    second = lab.start(lab.bob, **ON_N1)
    lab.sleep("50s")
    buffered = [collector.sample(percent, ago=ago) for percent, ago in [(80, 90), (80, 60), (0, 30), (0, 0)]]
    from_a_second_collector = [collector.sample(80, ago=89)]

    for batch in (buffered[2:], buffered, buffered, from_a_second_collector):
        collector.post(*batch)
        tasks.digest()
    assert (activity(run__job=first), activity(run__job=second)) == ([(60, 0)], [(0, 50)])


def test_a_sample_across_midnight_is_shared_between_the_days(lab, collector):
    lab.sleep("14h 59m 40s")
    lab.start(lab.alice, **ON_N1)
    collector.see(80)
    assert activity() == [(20, 0), (10, 0)]


@pytest.mark.parametrize(("backend", "expected"), [("local", (0, 30)), ("slurm", (30, 0))])
def test_gpus_are_matched_by_uuid_here_and_by_index_on_slurm(lab, collector, backend, expected):
    lab.start(lab.alice, **ON_N1)
    collector.become(backend)
    lab.sleep("30s")
    sample = collector.sample(90)
    sample.gpus[0].uuid, sample.gpus[1].uuid = sample.gpus[1].uuid, sample.gpus[0].uuid
    collector.post(sample)
    tasks.digest()
    assert activity() == [expected]


def test_on_slurm_indices_are_not_trusted_when_a_gpu_is_missing(lab, collector):
    lab.start(lab.alice, **ON_N1)
    collector.become("slurm")
    lab.sleep("30s")
    sample = collector.sample()
    sample.gpus.pop()
    collector.post(sample)
    tasks.digest()
    assert activity() == []


def test_outside_work_gets_its_own_gpus_samples(lab, collector):
    collector.become("slurm")
    lab.cluster.outside = [outside_work("7", gpus=2)]
    lab.cluster.change_gpus("n1", [1, 2], outside_holder="carol (job 7)")
    lab.dispatch()
    collector.see(0, 90, 0)
    assert activity(outside_run=OutsideRun.objects.get()) == [(30, 30)]


def test_on_kubernetes_only_a_pod_label_or_a_whole_node_ties_a_gpu_to_a_run(lab, collector):
    part, whole = lab.start(lab.alice, **ON_N1), lab.start(lab.bob, gpus=8)
    collector.become("kubernetes", namespace="jobs")
    lab.cluster.outside = [OutsideReport("uid", "pod serve-0", "web", "web", 1, ["n1"])]
    lab.dispatch()
    collector.see(0)
    collector.see(90, node="n2")
    assert activity() == activity(run__job=whole) == [(30, 210)]

    sample = collector.sample(0, 0, 0, 0, 0, 90, pod="web/serve-0")
    sample.gpus[5].pod = f"jobs/gp-{last_run(part).key}-0"
    collector.post(sample)
    tasks.digest()
    assert (activity(run__job=part), activity(outside_run__owner="web")) == ([(30, 0)], [(0, 30)])


def test_the_api_gives_a_nodes_readings_with_null_for_unknown(lab, collector, api):
    collector.see(None, 70, power_w=300)
    rows = api(lab.bob).get(f"/api/v1/nodes/{Node.objects.get(name='n1').pk}/readings/").json()
    assert [(row["utilization"], row["power_w"]) for row in rows[:2]] == [(None, 300), (70, None)]
    silent = api(lab.bob).get("/api/v1/clusters/h100/telemetry/").json()["silent"]
    assert silent == [{"name": "n2", "last_sample_at": None}]


def test_old_samples_become_hourly_means_and_then_go_but_a_runs_sums_stay(lab, collector):
    lab.start(lab.alice, **ON_N1)
    gpu, began = Gpu.objects.get(uuid="GPU-n1-0"), clock.now()
    for percent in (20, None, 60):
        collector.see(percent)
    lab.sleep("1d")
    tasks.roll_up_samples()
    assert NodeSample.objects.count() == 3

    lab.sleep("2h")
    collector.see(99)
    tasks.roll_up_samples()
    assert (NodeSample.objects.count(), NodeHour.objects.count()) == (1, 1)
    then = latest_readings([gpu.pk], at=began + timedelta(minutes=30))[gpu.pk]
    assert (then.utilization, then.power_w, then.at) == (40, None, began + timedelta(seconds=90))
    series = utilization_series([gpu.pk], until=began + timedelta(hours=1), seconds=3600, points=2)
    assert series == {gpu.pk: [40, None]}

    lab.sleep("92d")
    tasks.roll_up_samples()
    assert (NodeSample.objects.count(), NodeHour.objects.count()) == (0, 0)
    assert activity() == [(60, 0), (30, 0)]
