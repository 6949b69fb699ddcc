"""Which of Slurm's limits would go on binding, on what Slurm 22.05 printed."""

import re

import pytest
from django.urls import reverse

from budgets.services import accounts
from gpuportal.core.services import people
from metrics.models import Readiness
from scheduling.backends.protocol import BackendError
from scheduling.backends.slurm.config import Config
from scheduling.backends.slurm.reading.every_limit import read_every_limit
from tests.fake_cluster import submission
from tests.reports.test_readiness import ROUTE, assess, fund_chat  # noqa: F401
from tests.slurm.test_limits import CONFIG, RECORDED, Printing

(MEMBER,) = (line for line in RECORDED.splitlines() if "UserName=daemon" in line)
(ACCOUNT,) = (line for line in RECORDED.splitlines() if "Account=chat UserName= " in line)
UNLIMITED = RECORDED.replace("gres/gpu=6(2)", "gres/gpu=N(2)")
NO_JOB_YET = re.sub(r"Account Limits.*", "Account Limits=No Accounts User Limits=No Users", UNLIMITED)


@pytest.fixture
def limits(lab, cluster, assess, monkeypatch):  # noqa: F811
    """chat has a weight of 8. In Slurm it is below lang, and alice is daemon."""
    fund_chat(lab)
    people.change_person(actor=lab.director, person=lab.alice, unix_account="daemon")
    monkeypatch.setattr(Config, "read", lambda commands: CONFIG)

    def found(text=RECORDED, *jobs, qos="normal", stored="normal||||||||\n"):
        defaults = "".join(f"|{who}|{qos}|\n" for who in ("chat|daemon", "chat|dan", "vision|dan"))
        commands = Printing(assoc_mgr=text, partition="QoS=N/A", associations=defaults, qos=stored)
        cluster.every_limit = lambda asked: read_every_limit(commands, "gpu", asked)
        return {limit["setting"]: limit for limit in assess(*jobs).limits}

    return found


def kept(limit):
    return {each["project"]: each["most_gpus"] for each in limit["keeps"]}


def with_lines(text, *lines):
    return text.replace("QOS Records", "\n".join([*lines, "QOS Records"]))


def test_the_page_and_the_api_name_each_limit_whom_it_keeps_short_and_its_line(lab, limits, browse, api):
    limits()

    listed = api(lab.director).get(ROUTE).json()["limits"]
    member = "sacctmgr modify user where name=daemon account=chat cluster=sandbox set"
    assert [(each["lift"], kept(each), bool(each["assuming"])) for each in listed] == [
        (
            "sacctmgr modify account where name=lang cluster=sandbox set GrpTRES=gres/gpu=-1",
            {"language/chat": 6},
            False,
        ),
        (f"{member} MaxJobs=-1", {"language/chat": 5}, True),
        (f"{member} MaxTRESPerJob=gres/gpu=-1", {}, False),
        (f"{member} MaxWall=-1", {}, False),
    ]
    page = browse(lab.director).get(reverse("cluster-readiness", args=["h100"])).text
    assert "would keep <strong>language/chat</strong> from its weight" in page
    assert "has a weight of 8, and could hold 6 GPUs." in page
    assert all(each["lift"] in page for each in listed)


def test_a_limit_as_large_as_the_weight_keeps_a_project_short_only_with_those_that_share_it(lab, limits):
    text = RECORDED.replace("gres/gpu=6(2)", "gres/gpu=8(2)")
    assert kept(limits(text)["GrpTRES=gres/gpu=8"]) == {}

    lab.fund(lab.vision, 4)
    vision = [
        line.replace("Account=chat", "Account=vision").replace("daemon(1)", "dan(2)")
        for line in (ACCOUNT, MEMBER)
    ]
    shared = limits(with_lines(text, *vision))["GrpTRES=gres/gpu=8"]
    assert (kept(shared), shared["keeps"][0]["is_shared"]) == ({"language/chat": 8, "vision": 8}, True)


@pytest.mark.parametrize(("each_gets", "short"), [(3, {"language/chat": 6}), (4, {})])
def test_a_limit_on_each_person_is_added_up_over_the_projects_members(lab, limits, each_gets, short):
    accounts.set_member(actor=lab.director, account=lab.chat, user=lab.bob)
    text = with_lines(UNLIMITED, MEMBER.replace("daemon(1)", "dan(2)")).replace(
        "gpu=4(2)", f"gpu={each_gets}(2)"
    )

    limit = limits(text, qos="short")[f"MaxTRESPerUser=gres/gpu={each_gets}"]

    assert kept(limit) == short
    assert limit["lift"] == "sacctmgr modify qos where name=short set MaxTRESPerUser=gres/gpu=-1"


def test_an_inherited_limit_is_lifted_where_it_is_set(limits):
    text = RECORDED.replace(ACCOUNT, ACCOUNT.replace("MaxWallPJ=", "MaxWallPJ=120"))

    assert limits(text)["MaxWall=120"]["set_on"] == "the account chat"


def test_limits_that_the_portal_cannot_plan_for_are_listed_too(limits):
    account = ACCOUNT.replace("GrpTRES=cpu=N", "GrpTRES=cpu=16").replace(
        "GrpTRESMins=cpu=N", "GrpTRESMins=cpu=99"
    )

    found = limits(UNLIMITED.replace(ACCOUNT, account))

    assert (kept(found["GrpTRES=cpu=16"]), kept(found["GrpTRESMins=cpu=99"])) == ({"language/chat": 2}, {})
    assert "cannot plan" in found["GrpTRESMins=cpu=99"]["effect"]


def test_a_qos_that_is_nobodys_default_is_listed_once_a_job_names_it(limits):
    assert "MaxWall=60" not in limits()

    job = submission("7", unix_account="daemon", billed_to="chat", qos="short")
    assert limits(RECORDED, job)["MaxWall=60"]["set_on"] == "the QOS short"


def test_a_slurm_without_limits_says_so(lab, limits, browse):
    assert limits(re.sub(r"=\d+(?=[( ])(?<!ID=\d)", "=N", RECORDED)) == {}

    assert "enforces no limit" in browse(lab.director).get(reverse("cluster-readiness", args=["h100"])).text


def test_a_qos_that_has_had_no_job_has_its_limits_on_each_person_and_account(limits):
    stored = "normal|3|9|gres/gpu=1,mem=1.50T||0||gres/gpu=6,mem=1500M|\n"

    found = limits(NO_JOB_YET, stored=stored)

    assert {setting for setting, each in found.items() if each["set_on"] == "the QOS normal"} == {
        *("MaxJobsPerUser=3", "MaxSubmitJobsPerUser=9", "MaxJobsPerAccount=0"),
        *("MaxTRESPerUser=gres/gpu=1", "MaxTRESPerUser=mem=1572864"),
        *("MaxTRESPerAccount=gres/gpu=6", "MaxTRESPerAccount=mem=1500"),
    }
    assert kept(found["MaxTRESPerUser=gres/gpu=1"]) == {"language/chat": 1}
    assert kept(found["MaxTRESPerAccount=gres/gpu=6"]) == {"language/chat": 6}


@pytest.mark.parametrize(("each_gets", "clear"), [(1, []), (8, ["chat"])])
def test_an_account_that_is_kept_from_its_weight_is_not_one_to_begin_with(limits, each_gets, clear):
    job = submission("7", unix_account="daemon", account="chat", billed_to="chat")

    limits(NO_JOB_YET, job, stored=f"normal|8||gres/gpu={each_gets}|||||\n")

    assert Readiness.objects.get().clear_accounts == clear


def test_limits_that_cannot_be_read_are_said_to_be_left_out(lab, cluster, assess, browse):  # noqa: F811
    def refused(asked):
        raise BackendError("sacctmgr: Connection refused")

    cluster.every_limit = refused

    readiness = assess(submission("7"))

    assert (readiness.limits, readiness.judged["waiting"]) == (None, 1)
    page = browse(lab.director).get(reverse("cluster-readiness", args=["h100"])).text
    assert "limits are left out. sacctmgr: Connection refused" in page
    assert "enforces no limit" not in page
