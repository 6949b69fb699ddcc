"""A job's events as people read them."""

from collections.abc import Sequence
from dataclasses import dataclass

from scheduling.explanations.sentences import Explainer
from scheduling.explanations.stored_reasons import loaded_reason
from scheduling.models import JobEvent, Run

STOPS: dict[str, str] = {
    Run.Stop.DRILL: "Preempted by a drill.",
    Run.Stop.CANCEL: "Cancelled.",
    Run.Stop.TIME_LIMIT: "Stopped at the job's time limit.",
    Run.Stop.PARKED: "Stopped because its GPUs were idle.",
}


@dataclass(frozen=True)
class Entry:
    event: JobEvent
    text: str


def timeline_of(events: Sequence[JobEvent]) -> list[Entry]:
    """Pair each event with its text. Select their runs and actors first, to keep the queries fixed."""
    reasons = {
        event: loaded_reason(event.run.stop_reason)
        for event in events
        if event.stop == Run.Stop.PREEMPTION and event.run and event.run.stop_reason
    }
    explainer = Explainer(reasons.values())
    return [
        Entry(event, explainer.preemption(reasons[event]) if event in reasons else _text(event))
        for event in events
    ]


def _text(event: JobEvent) -> str:
    return event.note or STOPS.get(event.stop, "")
