"""The map at a past moment."""

from datetime import timedelta

import pytest

from scheduling.models import Gpu, Node, OutsideRun
from scheduling.services import runs
from tests.lab import HOUR, MORNING

from .looking import blocks, legend, look, morning, sample


def holder_at(api, at, gpu):
    found = api.get("/api/v1/gpus/", {"at": at, "node": gpu.node_id}).json()["results"]
    return next(each for each in found if each["id"] == gpu.pk)["holder"]


def gpu_of(job):
    return Gpu.objects.filter(holdings__run__job=job).earliest("id")


def past_work(lab, owner, gpus, nodes):
    times = {"started_at": MORNING - timedelta(hours=2), "ended_at": MORNING - timedelta(hours=1)}
    cluster = lab.pool.clusters.get()
    OutsideRun.objects.create(
        cluster=cluster, key=owner, name="job 1", owner=owner, gpus=gpus, nodes=nodes, **times
    )


def test_each_past_moment_is_what_the_live_map_showed(lab, browse):
    client, seen = browse(lab.bob), {}

    def watch(minutes):
        for _ in range(minutes // 10):
            lab.wait("10m")
            page = look(client, colour="time")
            seen[page.context["moment"].at] = blocks(page), legend(page), page.context["occupancy"]
        lab.sleep("1s")

    lab.fund_halves()
    lab.start(lab.bob, gpus=12, slice="15m")
    spare = lab.start(lab.sam, gpus=3, funded=False)
    watch(20)
    lab.submit(lab.alice, gpus=8)
    watch(30)
    lab.cluster.exit(spare)
    watch(10)

    assert len({repr(state) for state in seen.values()}) >= 4
    for at, state in seen.items():
        page = look(client, colour="time", at=at.isoformat())
        assert (blocks(page), legend(page), page.context["occupancy"]) == state
        assert "data-live" not in page.text


def test_a_run_holds_from_its_first_second_until_its_last(lab, api):
    job = lab.start(lab.bob, funded=False)
    lab.sleep("1m")
    lab.cluster.exit(job)
    lab.wait("1m")
    client = api(lab.sam)
    held = [bool(holder_at(client, morning(seconds=seconds), gpu_of(job))) for seconds in (-1, 0, 59, 60)]
    assert held == [False, True, True, False]


def test_a_run_that_turned_spare_was_funded_before(lab, api):
    lab.fund(lab.vision, hours=2)
    job = lab.start(lab.bob)
    lab.wait("3h")
    early, late = (holder_at(api(lab.sam), morning(minutes=minutes), gpu_of(job)) for minutes in (30, 150))
    assert (early["funded"], early["phase"], early["owner"]) == (True, "in_slice", "bob")
    assert (late["funded"], late["phase"]) == (False, "spare")


def test_a_later_extension_does_not_change_the_past(lab, api):
    lab.fund_halves()
    job = lab.start(lab.bob)
    for _ in range(2):
        lab.wait("20m")
        runs.extend_slice(actor=lab.bob, job=job, by_s=HOUR)
    ends = [holder_at(api(lab.sam), morning(minutes=at), gpu_of(job))["slice_ends_at"] for at in (10, 30, 40)]
    assert [end[11:16] for end in ends] == ["10:00", "11:00", "12:00"]


def test_use_is_that_of_the_moment(lab, browse):
    lab.start(lab.bob, gpus=16, funded=False)
    sample("n1", *[0] * 8)
    lab.wait("10m")
    sample("n1", *[99] * 8)
    page = look(browse(lab.bob), colour="use", at=morning(minutes=1))
    assert legend(page) == {"Idle: under 5%": 8, "Use unknown": 8}


def test_outside_work_is_never_put_on_a_gpu_that_it_may_not_have_had(lab, browse, api):
    past_work(lab, "carol", 3, ["n1"])
    past_work(lab, "dave", 8, ["n2"])
    past_work(lab, "erin", 4, ["sold-long-ago"])
    at = morning(minutes=-90)

    page = look(browse(lab.bob), at=at)
    assert page.context["occupancy"].outside == 11
    assert "3 GPUs, not known which" in page.text
    assert "4 more GPUs" in page.text
    first = Gpu.objects.get(node__name="n1", index=0)
    assert "carol (job 1) had 3" in browse(lab.bob).get(first.get_absolute_url(), {"at": at}).text

    gpus = api(lab.bob).get("/api/v1/gpus/", {"at": at}).json()["results"]
    told = {
        (
            gpu["node_name"],
            gpu["holder"] and gpu["holder"]["owner"],
            *(each["gpus"] for each in gpu["unplaced"]),
        )
        for gpu in gpus
    }
    assert told == {("n1", None, 3), ("n2", "dave")}


def test_a_run_whose_gpus_were_never_reported_is_put_on_its_node(lab, api):
    job = lab.start(lab.bob, gpus=3, funded=False)
    gpu = gpu_of(job)
    job.runs.get().holdings.all().delete()
    [first, *_] = api(lab.sam).get("/api/v1/gpus/", {"at": morning(), "node": gpu.node_id}).json()["results"]
    assert first["holder"] is None
    assert [(each["holder"]["job"], each["gpus"]) for each in first["unplaced"]] == [(job.pk, 3)]


def test_todays_faults_are_not_shown_in_the_past(lab, browse):
    lab.wait("1m")
    lab.cluster.change_gpus("n1", [0], healthy=False, outside_holder="eve (pid 1)")
    lab.wait("1m")
    assert legend(look(browse(lab.bob), at=morning(minutes=1))) == {"Free": 16}


def test_a_node_is_shown_as_it_stood_then(lab, browse):
    lab.wait("1m")
    lab.cluster.change_node("n1", closed_because="Fan")
    lab.wait("1m")
    lab.cluster.change_node("n1", closed_because="")
    lab.cluster.change_node("n2", reachable=False)
    lab.wait("1m")
    lab.cluster.change_node("n2", reachable=True)
    lab.wait("1m")

    def words(**later):
        return [drawn.row.condition.word for drawn in look(client, at=morning(**later)).context["nodes"]]

    client = browse(lab.bob)
    assert [words(minutes=n) for n in (1, 2, 3, 4)] == [["", ""], ["draining", ""], ["", "silent"], ["", ""]]
    assert legend(look(client, at=morning(minutes=2))) == {"Free": 8, "Empty, and out of service": 8}


@pytest.mark.parametrize(
    ("at", "why"), [(morning(seconds=1), "has not come yet"), ("0001-01-01T00:00", "2000"), ("noon", "")]
)
def test_a_moment_that_cannot_be_shown_is_refused(lab, browse, api, at, why):
    for path in ("/gpus/", Node.objects.first().get_absolute_url()):
        page = browse(lab.bob).get(path, {"at": at})
        assert page.status_code == 400
        assert (why or "Give a date and a time") in page.text
    error = api(lab.bob).get("/api/v1/gpus/", {"at": at}).json()["error"]
    assert why in error["fields"]["at"][0]
