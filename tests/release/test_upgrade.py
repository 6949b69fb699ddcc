"""Today's code takes over a release's data and its running jobs. On PostgreSQL if DATABASE_URL is set."""

import re
from datetime import datetime

import pytest

from tests.portal_process import PortalProcess
from tests.release.comparing import differences_in_answers, differences_in_tables
from tests.release.deliberate import unannounced
from tests.release.upgrade import PATIENCE_S, TOKEN, Upgrade
from tests.waiting import is_running, wait_for

pytestmark = pytest.mark.live

MAY_BE_EMPTY = {
    # Django's own, which the portal does not need.
    *("auth_group", "auth_group_permissions", "core_user_groups", "core_user_user_permissions"),
    "django_admin_log",
    # Emptied whenever reports are summed.
    "budgets_revision",
}


@pytest.fixture(scope="module")
def upgrade(release, tmp_path_factory):
    with PortalProcess(source=release, started=False) as portal:
        yield Upgrade(portal, tmp_path_factory.mktemp("work"))


@pytest.fixture(scope="module")
def trainer_before_drill(upgrade):
    """Its runs, and whether its process lives, once it has saved and today's dispatcher has had its say."""
    lab = upgrade.lab
    upgrade.wait_until(upgrade.brief, "failed")
    (upgrade.folder / "save").touch()
    wait_for(lambda: lab.runs(upgrade.trainer)[0]["saved_at"] > upgrade.first_run["saved_at"], PATIENCE_S)
    return lab.runs(upgrade.trainer), is_running(upgrade.pid_of("trainer"))


@pytest.fixture(scope="module")
def drilled(upgrade, trainer_before_drill):
    upgrade.lab.post("alice", f"jobs/{upgrade.trainer}/drill/")
    upgrade.wait_until(upgrade.trainer, "finished")
    upgrade.wait_until(upgrade.waiting, "finished")


def old_jobs(upgrade):
    return upgrade.before["tables"]["scheduling_job"]["rows"]


def log_of(upgrade, job):
    return upgrade.lab.get(f"jobs/{job}/log/?start=0")["text"]


def test_the_release_left_something_of_every_kind(upgrade):
    tables, answers = upgrade.before["tables"], upgrade.before["answers"]
    states = {"waiting", "held", "running", "finished", "failed", "cancelled", "preempted"}
    answered = {answer["route"] for answer in answers if answer["status"] == 200}

    assert {name for name, table in tables.items() if not table["rows"]} - MAY_BE_EMPTY == set()
    assert {job["state"] for job in old_jobs(upgrade)} >= states
    assert [answer for answer in answers if answer["route"] not in answered] == []


def test_every_stored_value_is_still_there(upgrade):
    lost = sorted(set(differences_in_tables(upgrade.before["tables"], upgrade.after["tables"])))

    assert not lost, "\n".join(lost)


def test_past_demand_stays_in_the_pool_of_its_job(upgrade):
    pool_of = {job["id"]: job["pool_id"] for job in old_jobs(upgrade)}
    demands = upgrade.after["tables"]["scheduling_demand"]["rows"]

    assert demands
    assert [each["pool_id"] for each in demands] == [pool_of[each["job_id"]] for each in demands]


def test_the_api_gives_the_same_values(upgrade):
    changed = unannounced(differences_in_answers(upgrade.before["answers"], upgrade.after["answers"]))

    assert not changed, "\n".join(changed)


def test_each_allocations_balance_over_time_ends_as_before(upgrade):
    """Its earlier points may differ, where a run was refunded."""

    def last_balances(contents):
        uses = [each for each in contents["answers"] if each["route"] == "/api/v1/allocations/{id}/use/"]
        return {each["url"]: each["body"]["left_gpu_seconds"][-1:] for each in uses}

    assert any(last_balances(upgrade.before).values())
    assert last_balances(upgrade.after) == last_balances(upgrade.before)


def test_a_job_still_says_what_it_waits_for(upgrade):
    (job,) = upgrade.lab.get("jobs/?submission_id=8")["results"]

    assert "afterok:7" in job["wait"]["sentence"]
    assert job["wait"]["waits_for"] == {"kind": "dependency", "subject": "afterok:7", "until": None}


def test_old_passwords_and_sign_ins_work(upgrade):
    for cookies in (upgrade.sign_in(), upgrade.old_cookies):
        with upgrade.browser(cookies) as browser:
            assert "laptop" in browser.get("/profile/").text


def test_the_pages_of_old_jobs_open(upgrade):
    pages = ["/", "/jobs/", "/jobs/ended/", *(f"/jobs/{job['id']}/" for job in old_jobs(upgrade))]
    with upgrade.browser(upgrade.old_cookies) as browser:
        assert {page: browser.get(page).status_code for page in pages} == dict.fromkeys(pages, 200)


def test_a_job_that_ended_while_the_portal_was_down_keeps_its_exit_code(upgrade):
    upgrade.wait_until(upgrade.brief, "failed")

    assert [run["exit_code"] for run in upgrade.lab.runs(upgrade.brief)] == [3]


def test_the_running_job_is_not_interrupted_and_keeps_its_slice(upgrade, trainer_before_drill):
    (run,), is_alive = trainer_before_drill

    assert is_alive
    assert (run["kill_at"], run["ended_at"], run["funded"]) == (None, None, True)
    assert run["slice_ends_at"] == upgrade.first_run["slice_ends_at"]


def test_after_a_drill_it_resumes_from_its_checkpoint(upgrade, drilled):
    assert [run["phase"] for run in upgrade.lab.runs(upgrade.trainer)] == ["preempted", "finished"]
    assert log_of(upgrade, upgrade.trainer) == "Resumed from: before the upgrade, and after it\n"


def test_it_is_charged_once_for_each_second(upgrade, drilled):
    runs = upgrade.lab.runs(upgrade.trainer)
    held = [
        datetime.fromisoformat(run["ended_at"]) - datetime.fromisoformat(run["started_at"]) for run in runs
    ]

    assert runs[0]["started_at"] == upgrade.first_run["started_at"]
    assert [run["charged_gpu_seconds"] for run in runs] == [each.total_seconds() for each in held]


def test_a_waiting_job_runs_and_gets_the_variables_that_the_release_gave(upgrade, drilled):
    then, today = (
        set(re.findall(r"^\w+(?==)", log_of(upgrade, job), re.MULTILINE))
        for job in (upgrade.finished, upgrade.waiting)
    )

    assert {"GPUPORTAL_CHECKPOINT_DIR", "WORLD_SIZE"} <= then
    assert unannounced(f"variable {name}" for name in then - today) == []


def test_stored_variables_still_reach_their_job_and_credentials_are_masked(upgrade, drilled):
    for job in (upgrade.finished, upgrade.waiting):
        assert {"SEED=7", "HF_TOKEN=[secret]"} <= set(log_of(upgrade, job).splitlines())


def test_no_variable_is_left_in_plain_text(upgrade):
    files = upgrade.portal.data_dir.glob("portal.sqlite3*")

    assert (TOKEN in str(upgrade.before["tables"]), TOKEN in str(upgrade.after["tables"])) == (True, False)
    assert [file.name for file in files if TOKEN.encode() in file.read_bytes()] == []


def test_a_held_job_stays_held_and_runs_when_released(upgrade, drilled):
    assert upgrade.lab.state(upgrade.held) == "held"

    upgrade.lab.post("alice", f"jobs/{upgrade.held}/release/")

    upgrade.wait_until(upgrade.held, "finished")


def test_the_books_add_up(upgrade, drilled):
    assert upgrade.portal.manage("verify") == "The books add up.\n"
