"""Jobs that wait for other jobs."""

import pytest
from django.core.exceptions import PermissionDenied

from budgets.services import accounts
from gpuportal import limits
from gpuportal.core import clock
from gpuportal.core.errors import Conflict, Refused
from gpuportal.core.services.notifications import change_site_settings
from metrics.what_if.recent_workload import recent_workload
from scheduling.backends.submissions import Intake
from scheduling.dependencies.declaring import parent_warnings
from scheduling.dependencies.outputs import TOO_MANY, still_needed
from scheduling.dispatcher import dispatch
from scheduling.jobs.ending.endings import blame_hardware
from scheduling.models import CodeVersion, Demand, Job, Recheck, Reservation, Run
from scheduling.retention.expiry import warn_of_deletions
from scheduling.retention.tidying import tidy_files
from scheduling.selectors.snapshots import take_snapshot
from scheduling.selectors.standings import standings
from scheduling.services import clusters, jobs, runs, secrets
from scheduling.services.dependencies import stop_waiting
from scheduling.services.job_files import delete_files
from scheduling.services.sweeps import retry_sweep
from tests.fake_cluster import submission
from tests.lab import MORNING, news, state

from .helpers import end, folders, running, sweep_of, terms, variables, why

SLURM = {"partition": "gpu", "slurm_conf": "/none"}


@pytest.fixture
def lab(lab):
    lab.fund_halves()
    return lab


def after(lab, *parents, field="after", **options):
    named = [str(each.pk if isinstance(each, Job) else each.ref) for each in parents]
    return lab.submit(lab.bob, **{field: named}, **options)


def stuck_news(user):
    return [text for text in news(user) if "cannot start" in text]


def test_a_child_starts_in_the_cycle_in_which_its_last_parent_finishes(lab):
    first, second = lab.start(lab.bob, name="a"), lab.start(lab.bob, name="b")
    child = after(lab, first, second)
    assert why(child) == f"It waits for {first} and {second}."

    end(lab, first)
    assert why(child) == f"It waits for {second}."
    end(lab, second)

    assert state(child) == "running"
    assert variables(lab, child)["GPUPORTAL_PARENTS"] == folders(first, second)
    assert not Recheck.objects.exists()


@pytest.mark.parametrize("field", ["after", "after_any"])
def test_a_preemption_a_lost_run_and_an_automatic_retry_are_no_ending(lab, field):
    parent = lab.start(lab.bob, retries=1)
    child = after(lab, parent, field=field)

    runs.drill(actor=lab.bob, job=parent)
    lab.dispatch()
    end(lab, parent)
    lab.wait("1m", every="20s")
    lab.cluster.lose(parent)
    lab.wait("1m", every="20s")
    end(lab, parent, code=1)
    lab.wait("1m", every="20s")
    assert (state(parent), parent.run_count, state(child)) == ("running", 4, "waiting")

    end(lab, parent)
    assert state(child) == "running"


def test_a_failure_leaves_all_behind_it_waiting_until_a_new_try_finishes(lab):
    parent = lab.start(lab.bob, name="prepare")
    children = [after(lab, parent) for _ in range(3)]
    grandchild = after(lab, children[0], field="after_any")

    end(lab, parent, code=3)
    lab.wait("1h")
    assert why(children[1]).startswith(f"It is stuck: {parent} has failed.")
    assert why(grandchild).startswith(f"It is stuck: {children[0]} is stuck behind")
    assert len(stuck_news(lab.bob)) == 1

    parent.refresh_from_db()
    second = jobs.resubmit_job(actor=lab.bob, job=parent)
    lab.dispatch()
    assert (why(children[1]), why(grandchild)) == (f"It waits for {second}.", f"It waits for {children[0]}.")
    end(lab, second, code=3)
    assert len(stuck_news(lab.bob)) == 2

    third = jobs.resubmit_job(actor=lab.bob, job=parent)
    lab.dispatch()
    end(lab, third)
    assert [state(child) for child in children] == ["running"] * 3
    assert variables(lab, children[0])["GPUPORTAL_PARENTS"] == folders(third)


def test_any_try_of_a_parent_stands_for_its_latest(lab):
    first = jobs.cancel_job(actor=lab.bob, job=lab.submit(lab.bob))
    second = jobs.cancel_job(actor=lab.bob, job=jobs.resubmit_job(actor=lab.bob, job=first))
    third = jobs.resubmit_job(actor=lab.bob, job=second)
    assert why(after(lab, first, second)) == f"It waits for {third}."


def test_a_child_that_is_submitted_again_keeps_its_parents(lab):
    parent = lab.start(lab.bob)
    child = jobs.resubmit_job(actor=lab.bob, job=jobs.cancel_job(actor=lab.bob, job=after(lab, parent)))
    assert child.wait_kind == "parent"

    end(lab, parent)
    end(lab, child)
    copy = jobs.resubmit_job(actor=lab.bob, job=Job.objects.get(pk=child.pk))
    lab.dispatch()
    assert (copy.first_try, variables(lab, copy)["GPUPORTAL_PARENTS"]) == (None, folders(parent))


def test_a_parent_that_has_ended_already(lab, api):
    good, bad = lab.start(lab.bob), lab.start(lab.bob)
    end(lab, good)
    end(lab, bad, code=1)
    ready, tolerant = after(lab, good), after(lab, bad, field="after_any")
    answer = api(lab.bob).post("/api/v1/jobs/", {"pool": "h100", "command": "x", "after": [bad.pk]}).json()
    lab.dispatch()

    assert (state(ready), state(tolerant)) == ("running", "running")
    assert variables(lab, tolerant)["GPUPORTAL_PARENTS"] == ""
    assert answer["wait"]["waits_for"]["kind"] == "failed_parent"
    assert f"{bad} has failed" in answer["warnings"][-1]


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        (["999"], "There is no job 999"),
        (["sweep:9"], "There is no sweep 9"),
        (["afterok:1"], "“afterok:1” is not a job's number"),
        (["9" * 30], "is not a job's number"),
        ([str(number) for number in range(limits.PARENTS + 1)], "at most 1,000"),
    ],
)
def test_a_parent_that_does_not_exist_is_refused(lab, written, cause):
    with pytest.raises(Refused, match=cause):
        lab.submit(lab.bob, after=written)
    assert not Job.objects.exists()


def test_parents_are_read_as_people_write_them(lab):
    sweep, (first, second) = sweep_of(lab, 2)
    child = lab.submit(lab.bob, after=[f"#{first.pk}, {second.pk},", f"Sweep:{sweep.pk}", f"job:{first.pk}"])
    assert child.after == [str(first.pk), str(second.pk), f"sweep:{sweep.pk}"]


def test_a_held_parent_is_named_and_a_held_child_stays_held(lab):
    parent = lab.submit(lab.bob)
    child = after(lab, parent)
    jobs.hold_job(actor=lab.bob, job=parent)
    lab.dispatch()
    assert why(child) == f"It waits for {parent}, which is on hold."

    jobs.release_job(actor=lab.bob, job=jobs.hold_job(actor=lab.bob, job=child))
    lab.dispatch()
    assert state(child) == "waiting"
    jobs.hold_job(actor=lab.bob, job=child)
    jobs.release_job(actor=lab.bob, job=parent)
    lab.dispatch()
    end(lab, parent)
    assert state(child) == "held"
    jobs.release_job(actor=lab.bob, job=child)
    lab.dispatch()
    assert state(child) == "running"


def test_anybodys_job_can_be_waited_for_but_only_a_readable_one_is_listed(lab):
    theirs, own = lab.start(lab.alice), lab.start(lab.bob)
    child = after(lab, theirs, own)
    end(lab, theirs, own)
    assert variables(lab, child)["GPUPORTAL_PARENTS"] == folders(own)


def test_a_job_that_was_submitted_to_an_engine_can_be_a_parent(lab):
    lab.bob.unix_account = "bob"
    lab.bob.save()
    lab.cluster.intake = Intake([submission("7", unix_account="bob")])
    lab.dispatch()
    parent = Job.objects.get(submission_id="7")
    child = after(lab, parent)
    lab.dispatch()
    assert state(child) == "waiting"

    lab.cluster.intake = Intake([])
    end(lab, parent)
    assert state(child) == "running"


def test_a_parent_leaves_word_for_another_pool_and_does_not_touch_its_jobs(lab):
    other = clusters.add_cluster(
        actor=lab.director, pool="a100", name="a100", backend="slurm", options=SLURM, governed=True
    ).pool
    lab.bob.unix_account = "bob"
    lab.bob.save()
    parent = lab.start(lab.bob)
    child = jobs.submit_job(actor=lab.bob, **terms(lab, pool=other, funded=False, after=[str(parent.pk)]))
    dispatch(other.pk)
    dispatch(other.pk)

    end(lab, parent)
    assert why(child) == f"It waits for {parent}."
    dispatch(other.pk)
    assert state(child) == "running"


def test_stopping_the_wait_for_one_parent_keeps_the_others(lab):
    bad, slow = lab.start(lab.bob), lab.start(lab.bob)
    child = after(lab, bad, slow)
    end(lab, bad, code=1)
    with pytest.raises(PermissionDenied):
        stop_waiting(actor=lab.alice, child=child)

    stop_waiting(actor=lab.bob, child=child, parent=str(bad.pk))
    assert why(child) == f"It waits for {slow}."
    with pytest.raises(Conflict, match=f"does not wait for {bad.pk}"):
        stop_waiting(actor=lab.bob, child=child, parent=str(bad.pk))
    stop_waiting(actor=lab.bob, child=child)
    lab.dispatch()
    assert (state(child), variables(lab, child)["GPUPORTAL_PARENTS"]) == ("running", "")


def test_an_evaluation_sees_only_the_finished_jobs_of_a_sweep(lab, client):
    sweep, members = sweep_of(lab, 4)
    tolerant, strict = after(lab, sweep, field="after_any"), after(lab, sweep)
    lab.dispatch()
    url = variables(lab, members[0])["GPUPORTAL_RESULTS_URL"]
    assert client.post(url, {"loss": 0.5}, "application/json").status_code == 204
    end(lab, members[1], members[2], code=1)
    end(lab, members[0])
    assert (state(tolerant), stuck_news(lab.bob)) == ("waiting", [])

    end(lab, members[3])
    given = variables(lab, tolerant)
    assert given["GPUPORTAL_PARENTS"] == folders(members[0], members[3])
    listed = client.get(given["GPUPORTAL_PARENTS_URL"]).json()
    assert [(each["id"], each["values"], each["results"]) for each in listed] == [
        (members[0].pk, {"SEED": "0"}, {"loss": 0.5}),
        (members[3].pk, {"SEED": "3"}, {}),
    ]
    assert why(strict).startswith(f"It is stuck: 2 of the 4 jobs of {sweep} did not finish.")
    # One for the sweep's failures, and one for what waits behind them.
    assert len(news(lab.bob)) == 2

    tries = retry_sweep(actor=lab.bob, sweep=sweep)
    lab.dispatch()
    end(lab, *tries)
    assert variables(lab, strict)["GPUPORTAL_PARENTS"] == folders(members[0], members[3], *tries)


def test_a_list_too_long_for_a_variable_is_never_cut_short(lab, monkeypatch):
    sweep, members = sweep_of(lab, 3)
    child = after(lab, sweep)
    lab.dispatch()
    monkeypatch.setattr(limits, "ARGUMENT_BYTES", 100)
    end(lab, *members)
    assert variables(lab, child)["GPUPORTAL_PARENTS"] == TOO_MANY


def test_a_home_folder_is_given_in_full(lab, monkeypatch):
    monkeypatch.setattr(lab.cluster, "folder_of", lambda run: "~/jobs/1")
    parent = lab.start(lab.bob)
    parent.runs.update(unix_account="root")
    child = after(lab, parent)
    end(lab, parent)
    assert variables(lab, child)["GPUPORTAL_PARENTS"] == "/root/jobs/1/checkpoints"


def test_a_whole_sweep_waits_and_its_owner_is_told_once(lab):
    parent = lab.start(lab.bob)
    sweep, _ = sweep_of(lab, 30, after=[str(parent.pk)], max_running=2)
    end(lab, parent, code=1)
    assert [text.partition(":")[0] for text in stuck_news(lab.bob)] == [f"{sweep} cannot start"]

    with pytest.raises(Refused, match="together with the rest"):
        stop_waiting(actor=lab.bob, child=sweep.jobs.first())
    stop_waiting(actor=lab.bob, child=sweep)
    lab.dispatch()
    assert len(running(sweep)) == 2


def test_an_unstarted_child_waits_again_and_loses_its_promise_if_its_parent_comes_back(lab):
    lab.start(lab.alice, gpus=12)
    parent = lab.start(lab.bob)
    child = after(lab, parent, field="after_any", gpus=8)
    end(lab, parent, code=1)
    lab.wait("20m")
    assert Reservation.objects.filter(job=child).exists()

    run = Run.objects.get(job=parent)
    blame_hardware(run, run.ended_at)
    lab.dispatch()
    assert why(child) == f"It waits for {parent}."
    assert not Reservation.objects.exists()


def test_late_word_of_a_fault_does_not_revive_a_job_that_was_submitted_again(lab):
    job = lab.start(lab.bob)
    end(lab, job, code=1)
    jobs.resubmit_job(actor=lab.bob, job=Job.objects.get(pk=job.pk))
    blame_hardware(Run.objects.get(job=job), clock.now())
    assert state(job) == "failed"


def test_a_blocked_job_is_no_demand_and_earns_no_place(lab):
    parent = lab.start(lab.bob, gpus=16)
    child = after(lab, parent, gpus=16)
    jobs.cancel_job(actor=lab.bob, job=after(lab, parent))
    lab.wait("10m")
    assert take_snapshot(lab.pool, clock.now()).waiting == []
    assert list(Demand.objects.values_list("job", flat=True)) == [parent.pk]
    assert sum(each.waiting_jobs for each in standings(lab.pool)) == 0
    assert [job.name for job in recent_workload(lab.pool, MORNING, clock.now(), {}).jobs] == [str(parent.pk)]

    later = lab.submit(lab.bob, gpus=16)
    lab.wait("10m")
    end(lab, parent)
    assert (state(later), state(child)) == ("running", "waiting")
    assert Demand.objects.get(job=child).starts_at == child.queued_at == clock.now()


def test_a_child_whose_owner_has_left_is_held_and_not_started(lab):
    parent = lab.start(lab.amir)
    child = lab.submit(lab.alice, after=[str(parent.pk)])
    accounts.remove_member(actor=lab.director, account=lab.chat, user=lab.alice)
    end(lab, parent)
    assert (state(child), child.run_count) == ("held", 0)


def test_a_secret_that_was_deleted_meanwhile_is_noticed_before_the_planner_sees_the_job(lab):
    secret = secrets.store_secret(actor=lab.bob, name="TOKEN", value="abcdefgh")
    parent = lab.start(lab.bob)
    child = after(lab, parent, secrets=["TOKEN"])
    secrets.delete_secret(actor=lab.bob, secret=secret)
    stop_waiting(actor=lab.bob, child=child)
    assert why(child).startswith("It needs the secret TOKEN")


def test_a_parents_files_are_kept_until_its_child_has_ended(lab):
    change_site_settings(actor=lab.director, keep_checkpoints_days=1)
    parent = lab.start(lab.bob)
    child = jobs.hold_job(actor=lab.bob, job=after(lab, parent))
    lab.cluster.folders[parent.key] = 5
    end(lab, parent)

    def let_retention_work():
        for _ in range(2):
            tidy_files()
            warn_of_deletions()
            lab.sleep("15d")

    let_retention_work()
    assert parent.key in lab.cluster.folders
    with pytest.raises(Conflict, match="may still need its files"):
        delete_files(actor=lab.bob, jobs=[parent])

    jobs.cancel_job(actor=lab.bob, job=child)
    let_retention_work()
    assert parent.key not in lab.cluster.folders
    assert parent_warnings(after(lab, parent)) == [f"The files of its parent {parent} have been deleted."]


@pytest.mark.parametrize("is_snapshot", [True, False])
def test_a_snapshot_keeps_the_files_of_all_its_ancestors_since_it_links_to_them(lab, is_snapshot):
    code = CodeVersion.objects.create(owner=lab.bob, is_snapshot=is_snapshot, stored_bytes=1)
    first = lab.start(lab.bob, code_version=code)
    sweep, [second] = sweep_of(lab, 1, after=[str(first.pk)], code_version=code)
    third = lab.submit(lab.bob, after=[str(sweep.ref)], code_version=code)
    last = jobs.hold_job(actor=lab.bob, job=after(lab, third, code_version=code))
    for job in (first, second, third):
        end(lab, job)

    assert set(still_needed()) == ({first, second, third} if is_snapshot else {third})
    jobs.cancel_job(actor=lab.bob, job=last)
    assert not still_needed()
