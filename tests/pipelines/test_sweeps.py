"""A sweep's limit, its second tries, and its results."""

import random

import pytest

from gpuportal.core import clock
from gpuportal.core.errors import Refused
from scheduling.jobs.ending.endings import blame_hardware
from scheduling.models import Job, Run
from scheduling.services import jobs, runs
from scheduling.services.sweeps import cancel_sweep, limit_sweep, retry_sweep
from tests.lab import state

from .helpers import end, running, sweep_of, variables, why


@pytest.fixture
def lab(lab):
    lab.fund_halves()
    return lab


def report(lab, client, job, numbers):
    return client.post(variables(lab, job)["GPUPORTAL_RESULTS_URL"], numbers, "application/json")


def test_a_place_goes_to_the_next_job_in_the_cycle_that_frees_it(lab):
    sweep, members = sweep_of(lab, 5, max_running=2)
    lab.dispatch()
    assert (running(sweep), why(members[2])) == (members[:2], "Its sweep runs 2 at a time.")

    jobs.change_job(actor=lab.bob, job=members[4], priority=1)
    end(lab, members[0], code=1)
    assert running(sweep) == [members[1], members[4]]


def test_a_preempted_job_keeps_its_place(lab):
    sweep, members = sweep_of(lab, 3, max_running=1)
    lab.dispatch()
    jobs.change_job(actor=lab.bob, job=members[2], priority=1)
    runs.drill(actor=lab.bob, job=members[0])
    lab.dispatch()
    end(lab, members[0])
    lab.wait("1m")
    assert (running(sweep), members[0].runs.count()) == (members[:1], 2)


def test_the_limit_can_be_raised_lowered_and_lifted(lab):
    sweep, members = sweep_of(lab, 6, max_running=1)
    limit_sweep(actor=lab.bob, sweep=sweep, max_running=3)
    lab.dispatch()
    limit_sweep(actor=lab.bob, sweep=sweep, max_running=1)
    runs.drill(actor=lab.bob, job=members[2])
    lab.dispatch()
    assert running(sweep) == members[:3]

    end(lab, members[2])
    assert running(sweep) == members[:2]
    end(lab, *members[:2])
    assert running(sweep) == [members[2]]
    limit_sweep(actor=lab.bob, sweep=sweep, max_running=None)
    lab.dispatch()
    assert running(sweep) == members[2:]
    with pytest.raises(Refused, match="1 to 10,000"):
        limit_sweep(actor=lab.bob, sweep=sweep, max_running=0)


def test_a_held_job_gives_up_its_place_and_does_not_jump_back_in(lab):
    sweep, members = sweep_of(lab, 2, max_running=1)
    jobs.hold_job(actor=lab.bob, job=members[0])
    lab.dispatch()
    jobs.release_job(actor=lab.bob, job=members[0])
    lab.dispatch()
    assert running(sweep) == members[1:]


def test_whatever_happens_no_start_exceeds_the_limit_and_all_get_their_turn(lab):
    chance, most = random.Random(0), 2
    sweep, _ = sweep_of(lab, 8, max_running=most)
    actions = {
        "running": [lab.cluster.exit, lambda job: lab.cluster.exit(job, 1), lab.cluster.lose],
        "waiting": [lambda job: jobs.hold_job(actor=lab.bob, job=job)],
        "held": [lambda job: jobs.release_job(actor=lab.bob, job=job)],
        "failed": [
            lambda job: retry_sweep(actor=lab.bob, sweep=sweep),
            lambda job: blame_hardware(Run.objects.filter(job=job).latest("id"), clock.now()),
        ],
    }
    for _ in range(30):
        before = running(sweep)
        if current := list(sweep.jobs.filter(was_retried=False, state__in=actions).order_by("id")):
            job = chance.choice([*current, *before * 3])
            chance.choice(actions[job.state])(job)
        if chance.random() < 0.2:
            limit_sweep(actor=lab.bob, sweep=sweep, max_running=(most := chance.randint(1, 3)))
        lab.wait("10m")
        lab.wait("1m")
        now = running(sweep)
        assert len(now) <= most or set(now) <= set(before)
        assert len(now) >= most or not sweep.jobs.filter(state="waiting").exists()


def test_the_failed_ones_run_again_once_with_their_own_values_and_under_the_limit(lab, api):
    variations = [{"values": {"LR": lr}, "command": f"train {lr}"} for lr in "1234"]
    sweep, members = sweep_of(lab, 0, variations=variations, environment={"SHARED": "x"})
    jobs.cancel_job(actor=lab.bob, job=members[3])
    lab.dispatch()
    end(lab, *members[:2], code=1)
    end(lab, members[2])
    limit_sweep(actor=lab.bob, sweep=sweep, max_running=1)

    client, route = api(lab.bob), f"/api/v1/sweeps/{sweep.pk}/"
    first, second = (client.post(f"{route}retry/").json()["jobs"] for _ in range(2))
    lab.dispatch()

    tries = list(Job.objects.filter(pk__in=first).order_by("id"))
    assert (second, running(sweep)) == ([], tries[:1])
    assert [(job.command, job.environment) for job in tries] == [
        (f"train {lr}", {"SHARED": "x", "LR": lr}) for lr in "12"
    ]
    assert client.get(route).json()["states"] == {"running": 1, "waiting": 1, "finished": 1, "cancelled": 1}
    assert len(client.post(f"{route}retry/", {"cancelled": True}).json()["jobs"]) == 1


def test_a_job_of_a_sweep_that_is_submitted_again_by_itself_stays_in_it(lab):
    sweep, members = sweep_of(lab, 2, max_running=1)
    lab.dispatch()
    end(lab, members[0], code=1)
    again = jobs.resubmit_job(actor=lab.bob, job=Job.objects.get(pk=members[0].pk))
    assert (again.sweep, again.wait_kind, retry_sweep(actor=lab.bob, sweep=sweep)) == (
        sweep,
        "sweep_limit",
        [],
    )

    assert cancel_sweep(actor=lab.bob, sweep=sweep) == 2
    assert state(again) == "cancelled"


def test_results_are_given_for_each_job_and_summed_up_by_value(lab, client, api, browse):
    values = [{"LR": lr, "SEED": seed, "API_KEY": "hidden-value"} for lr in ("0.1", "0.2") for seed in "123"]
    sweep, members = sweep_of(lab, 0, variations=[{"values": each} for each in values], gpus=2)
    lab.dispatch()
    report(lab, client, members[0], {"loss": 9, "steps": 100})
    for job, loss in zip(members, [1, 2, None, 0.25, 0.1, 4], strict=True):
        report(lab, client, job, {"loss": loss})
    lab.sleep("10m")
    end(lab, members[4], code=7)
    end(lab, *members[:4])
    lab.sleep("5m")

    answer = api(lab.bob).get(f"/api/v1/sweeps/{sweep.pk}/results/").json()
    assert answer["jobs"][4] == {
        **{"id": members[4].pk, "name": "", "values": {"LR": "0.2", "SEED": "2"}, "status": "failed"},
        **{
            "exit_code": 7,
            "tries": 1,
            "code_changed": False,
            "ran_seconds": 600,
            "charged_gpu_seconds": 1200,
        },
        "results": {"loss": 0.1},
    }
    assert answer["jobs"][0]["results"] == {"loss": 1, "steps": 100}
    low, high = answer["by_value"]["LR"]
    assert low["results"]["loss"] == {"mean": 1.5, "least": 1, "most": 2, "not_numbers": 1}
    assert (high["results"]["loss"]["mean"], high["charged_gpu_seconds"]) == (0.25, 1200 + 1200 + 1800)
    assert high["statuses"] == {"finished": 1, "failed": 1, "running": 1}

    page = browse(lab.bob).get(sweep.get_absolute_url(), {"order": "loss"}).text
    places = [page.index(f">Job #{members[index].pk}<") for index in (3, 0, 1, 4, 5, 2)]
    assert places == sorted(places)
    assert "By LR" in page
    assert "hidden-value" not in page
    table = b"".join(browse(lab.bob).get(f"/sweeps/{sweep.pk}/results.csv").streaming_content).decode()
    assert table.splitlines()[3] == f"{members[2].pk},,0.1,3,finished,0,1,600,1200,False,NaN,"

    outsiders = api(lab.alice).get(f"/api/v1/sweeps/{sweep.pk}/results/").json()
    assert [outsiders["by_value"], *(outsiders["jobs"][0][name] for name in ("values", "results"))] == [
        {}
    ] * 3


@pytest.mark.parametrize(
    "numbers",
    [
        [1],
        {"loss": "low"},
        {"ok": True},
        {"a b": 1},
        {"x" * 41: 1},
        {f"n{number}": 1 for number in range(21)},
    ],
)
def test_what_is_no_result_is_refused(lab, client, numbers):
    job = lab.start(lab.bob)
    assert report(lab, client, job, numbers).status_code == 400
    assert not job.results.exists()


def test_only_a_live_run_can_report(lab, client):
    job = lab.start(lab.bob)
    assert report(lab, client, job, {"huge": 10**400}).status_code == 204
    end(lab, job)
    assert report(lab, client, job, {"late": 1}).status_code == 409
    assert client.post("/api/v1/results/wrong/", {}, "application/json").status_code == 403
    assert list(job.results.values_list("name", "value")) == [("huge", None)]
