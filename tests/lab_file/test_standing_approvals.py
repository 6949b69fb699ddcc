import pytest

from budgets.models import Account, StandingApproval
from budgets.services import accounts
from budgets.services.standing_approvals import set_standing_approval
from gpuportal.lab_file.formats.writing import lab_as_yaml
from tests.lab import HOUR

from .test_applying import applied, problems


def language(lines):
    return f"tree: {{accounts: {{language: {{{lines}}}}}}}"


def test_a_file_sets_changes_and_ends_one(lab):
    lab.fund(lab.language, 8)
    without = lab_as_yaml()
    [line] = applied(lab, language("standing_approvals: {H100: {gpu_hours: 100.5, starter_gpu_hours: 5}}"))
    assert "up to 100.5 GPU-hours of h100 a month for each account" in line
    assert lab.ask(lab.alice, lab.chat, 100).by_standing_approval
    assert applied(lab, lab_as_yaml(), remove=True) == []

    applied(lab, language("standing_approvals: {h100: {every: Quarter}}"))
    assert StandingApproval.objects.values_list("gpu_seconds", "every").get() == (100.5 * HOUR, "quarter")
    assert applied(lab, without) == []
    applied(lab, without, remove=True)
    assert not StandingApproval.objects.exists()


def test_an_export_does_not_revive_one_whose_manager_has_left(lab):
    set_standing_approval(actor=lab.manager, account=lab.language, pool=lab.pool, gpu_hours=1)
    accounts.remove_member(actor=lab.director, account=lab.language, user=lab.manager)
    assert "standing_approvals" not in lab_as_yaml()


def test_a_new_project_gets_a_starter_unless_the_file_funds_it(lab):
    lab.fund(lab.language, 8)
    set_standing_approval(actor=lab.manager, account=lab.language, pool=lab.pool, starter_gpu_hours=5)
    funding = "{account: funded, pool: h100, first_day: 2027-03-01, last_day: 2027-03-01, weight: 1}"
    done = applied(lab, language("accounts: [new, funded]") + f"\nallocations: [{funding}]")
    assert sum("a starter in h100" in line for line in done) == 1
    granted = [Account.at_path(f"language/{name}").allocations.get().granted for name in ("new", "funded")]
    assert granted == [5 * HOUR, 24 * HOUR]


@pytest.mark.parametrize(
    ("lines", "problem"),
    [
        ("standing_approvals: {h10: {gpu_hours: 1}}", "There is no pool 'h10'"),
        ("standing_approvals: {h100: {gpu_hours: 1, every: day}}", "(every): It is month or quarter"),
        ("standing_approvals: {h100: {gpu_hours: 1e305}}", "(gpu_hours): All of h100"),
        ("standing_approvals: {h100: {}}", "Give hours"),
        ("accounts: {chat: {standing_approvals: {h100: {gpu_hours: 1}}}}", "Only a group"),
    ],
)
def test_a_bad_one_is_a_problem_that_names_its_cause(lab, lines, problem):
    [found] = problems(lab, language(lines))
    assert problem in found
