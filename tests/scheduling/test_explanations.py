"""Rule 10: why a job waits, and when it should start."""

import math
import re
from datetime import timedelta

import pytest

from scheduling import tasks
from scheduling.explanations import sentences
from scheduling.explanations.stored_reasons import loaded_reason, stored_reason
from scheduling.explanations.waiting import waits_of
from scheduling.forecasts import estimates
from scheduling.models import Estimate, Node
from scheduling.planner.decisions import Reason, ShareFigures, Why
from scheduling.services import jobs
from tests.lab import HOUR, MORNING

TABLES = {
    "start": sentences.STARTS,
    "preemption": sentences.PREEMPTIONS,
    "wait": sentences.WAITS,
    "void": sentences.VOID_PROMISES,
    "refusal_to_extend": sentences.REFUSALS_TO_EXTEND,
}


def answer_questions():
    for estimate_id in Estimate.objects.values_list("id", flat=True):
        tasks.forecast_estimate(estimate_id)


def test_every_kind_of_reason_has_a_sentence_and_survives_storage(lab):
    assert {why for table in TABLES.values() for why in table} == set(Why)
    own, other = (
        ShareFigures(lab.chat.pk, 0, 2, math.inf, False),
        ShareFigures(lab.vision.pk, 8, 4, 0.5, True),
    )
    job, node = lab.submit(lab.bob), Node.objects.first()
    for method, table in TABLES.items():
        for why in table:
            reason = Reason(why, job.pk, own, other, 1, 2, node.pk, at=100, slice_ends_at=50)
            assert loaded_reason(stored_reason(reason)) == reason
            explain = getattr(sentences.Explainer([reason]), method)
            assert (explain(reason, job) if method == "wait" else explain(reason)).endswith(".")


def test_a_waiting_job_is_told_who_is_ahead_and_by_which_figures(lab):
    lab.fund(lab.language, 4)
    lab.fund(lab.chat, 4)
    lab.fund(lab.vision, 4)
    lab.start(lab.bob, gpus=12, slice="8h")
    lab.start(lab.alice, gpus=4, slice="8h")
    ahead, behind, colleague = (
        lab.submit(lab.alice, gpus=4),
        lab.submit(lab.bob, gpus=4),
        lab.submit(lab.bob, gpus=4),
    )
    lab.dispatch()

    waits = waits_of([ahead, behind, colleague])
    assert [waits[job.pk].place for job in (ahead, behind, colleague)] == [1, 2, 3]
    assert f"behind alice’s job #{ahead.pk}, because language (standing 0.05" in waits[behind.pk].sentence
    assert "goes before vision (standing 0.14, weight 4, 16 GPUs with this one)" in waits[behind.pk].sentence
    assert (
        f"behind bob’s job #{behind.pk} of the same project, which has an earlier place"
        in waits[colleague.pk].sentence
    )


@pytest.mark.parametrize(
    ("lower", "higher", "shown"),
    [
        (0.0001, 0.0034, ("0.000", "0.003")),
        (0.5, 1.25, ("0.50", "1.25")),
        (0.2, 1.0004, ("0.2000", "1.0004")),
    ],
)
def test_standings_have_decimals_enough_to_show_which_was_lower(lab, lower, higher, shown):
    other, own = ShareFigures(lab.chat.pk, 8, 4, lower, True), ShareFigures(lab.vision.pk, 8, 4, higher, True)
    reason = Reason(Why.NO_OTHER_ROOM, own=own, other=other)
    sentence = sentences.Explainer([reason]).preemption(reason)
    assert tuple(re.findall(r"standing ([0-9.]+),", sentence)) == shown


def test_two_members_use_has_decimals_enough_to_show_who_used_less(lab):
    reason = Reason(Why.BEHIND_IN_PROJECT, own_use=9, other_use=2)
    sentence = sentences.Explainer([reason]).wait(reason, lab.submit(lab.bob))
    assert "has used less (0.001 GPU-hours against 0.003)" in sentence


@pytest.fixture
def claim(lab):
    """It can start when bob's slice and grace are over, at 10:01."""
    lab.fund_halves()
    lab.start(lab.bob, gpus=12)
    job = lab.submit(lab.alice, gpus=8)
    lab.dispatch()
    return job


def test_the_queue_is_forecast_off_the_request_path(lab, claim):
    assert waits_of([claim])[claim.pk].outlook is None
    tasks.forecast_all()
    wait = waits_of([claim])[claim.pk]
    assert MORNING < wait.outlook.starts_at <= wait.promised_at <= MORNING + timedelta(minutes=62)


def test_a_waiting_job_is_told_what_would_start_it_sooner(lab, claim):
    assert [each.outlook for each in estimates.alternatives(claim)] == [None, None, None]
    answer_questions()
    immediate = {each.change: each.outlook.is_immediate for each in estimates.alternatives(claim)}
    assert immediate == {"With 4 GPUs": True, "With a slice of 15m": False, "As spare": False}


def test_a_draft_gets_an_estimate_and_asking_again_costs_nothing(lab, claim):
    def ask():
        return estimates.estimate(
            jobs.draft_job(actor=lab.bob, project=lab.vision, pool=lab.pool, gpus=16, slice_s=HOUR)
        )

    assert ask() is None
    lab.sleep("2s")
    answer_questions()
    assert not ask().is_immediate
    assert Estimate.objects.count() == 1

    lab.sleep("3m")
    tasks.forecast_all()
    assert not Estimate.objects.exists()


def test_a_distant_start_is_forecast_again_less_often(lab, claim):
    def questions_after(duration):
        lab.sleep(duration)
        tasks.forecast_all()
        estimates.estimate(claim)
        return Estimate.objects.count()

    assert questions_after("1s") == questions_after("30s") == 1  # it is not yet answered
    answer_questions()
    Estimate.objects.update(starts_at=MORNING + timedelta(hours=1))
    assert questions_after("2m") == 1
    assert questions_after("2m") == 2
