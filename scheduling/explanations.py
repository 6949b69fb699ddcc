"""Rule 10: the planner's reasons as plain sentences, with the figures that it used."""

import math
from collections.abc import Iterable

from budgets.models import Account
from gpuportal.core.amounts import format_gpus, format_hours
from gpuportal.core.clock import format_moment, from_seconds

from .models import Job, Node
from .planner.decisions import Figures, Reason, Why

# `Explainer._words` fills the placeholders. A kind of reason can read differently in each table.
STARTS = {
    Why.FREE_GPUS: "Its turn came and GPUs were free.",
    Why.QUICK: "It went ahead of the queue as a quick job.",
    Why.RESERVED: "It got the GPUs that were kept for it, promised by {at}.",
    Why.BACKFILL: "It filled a gap: it can yield before {job} is due at {at}.",
    Why.SPARE: "It started as spare, on GPUs that no funded job could use.",
}
PREEMPTIONS = {
    Why.DRAIN: "Preempted because {node} is being drained.",
    Why.PROMISE: "Preempted for {job}, which was promised these GPUs by {at}{comparison}.",
    Why.QUICK: "Preempted for {job}, a quick job.",
    Why.SHARE: "Preempted for {job}: "
    "{other} was within its share ({other_figures}) and {own} was not ({own_figures}).",
    Why.STANDING: "Preempted for {job}: "
    "the standing of {other} ({other_figures}) was lower than that of {own} "
    "({own_figures}) by more than the gap.",
    Why.NO_OTHER_ROOM: "Preempted for {job}, for which no other room could ever be made: "
    "the standing of {other} "
    "({other_figures}) was lower than that of {own} ({own_figures}).",
    Why.PRIORITY: "Preempted for {job}, which has a higher priority in the same project.",
    Why.MEMBER_USE: "Preempted for {job} of the same project, whose owner had used {other_use} GPU-hours "
    "against {own_use}.",
    Why.OVERTOOK: "Preempted for {job} of the same project, which it had overtaken and which has now waited "
    "for the gap.",
    Why.REPACK: "Moved to free GPUs on another node, so that {job} gets this node whole.",
    Why.WAS_SPARE: "It was spare, so it yielded to {job}, which is funded.",
}
WAITS = {
    Why.BEING_FREED: "Its GPUs are being freed: the runs on them have had their notice and end by {at}.",
    Why.PROMISED: "GPUs are reserved for it, and it is promised a start by {at}{last_slice}.",
    Why.PATIENCE: "It could preempt, but waits until {at} in case GPUs come free by themselves.",
    Why.BEHIND_ACCOUNT: "It waits behind {job}, "
    "because {other} ({other_figures}) goes before {own} ({own_figures}).",
    Why.BEHIND_IN_PROJECT: "It waits behind {job} of the same project, where priority goes first, "
    "then least use "
    "({other_use} GPU-hours against {own_use}), then age.",
    Why.SLICES_RUNNING: "It is next, but the GPUs are held by runs inside their slices, "
    "such as {job} until {slice_end}.",
    Why.NO_CLAIM: "It is next for GPUs that come free, "
    "but neither share nor standing lets it preempt {job}{comparison}.",
    Why.NO_SPARE_GPUS: "It can only run as spare, and no GPUs are left over for it.",
    Why.LONG_SLICE_CAP: "It asks for a long slice, and long slices already hold all the GPUs that they may.",
    Why.NO_NODES: "The nodes that are in service and suit it have too few usable GPUs.",
}
VOID_PROMISES = {
    Why.NODE_LOST: "{node} was reserved for it, and is now lost, draining, or taken by outside work.",
    Why.JOB_CHANGED: "The job or its funding changed.",
    Why.OUTAGE: "The dispatcher was down when notice had to be given. It is now promised a start by {at}.",
}
REFUSALS_TO_EXTEND = {
    Why.BEING_FREED: "The run has already had its notice.",
    Why.DRAIN: "{node} is being drained.",
    Why.PROMISE: "{job} is promised these GPUs by {at}.",
    Why.BETTER_CLAIM: "{job} is waiting with a better claim{comparison}.",
    Why.OUT_OF_BUDGET: "The project's budget does not cover it.",
    Why.LONG_SLICE_CAP: "Long slices already hold all the GPUs that they may.",
}


class Explainer:
    """Looks up every name that some reasons mention at once, so that a list costs three queries."""

    def __init__(self, reasons: Iterable[Reason]) -> None:
        reasons = list(reasons)
        sides = [side for reason in reasons for side in (reason.own, reason.other) if side]
        jobs = Job.objects.select_related("owner").only("name", "owner__username", "owner__full_name")
        self.jobs = jobs.in_bulk({reason.other_job for reason in reasons if reason.other_job})
        self.accounts = Account.objects.in_bulk({side.account for side in sides})
        self.nodes = Node.objects.in_bulk({reason.node for reason in reasons if reason.node})

    def start(self, reason: Reason) -> str:
        return self._say(STARTS, reason)

    def preemption(self, reason: Reason) -> str:
        return self._say(PREEMPTIONS, reason)

    def wait(self, reason: Reason) -> str:
        return self._say(WAITS, reason)

    def void(self, reason: Reason) -> str:
        return self._say(VOID_PROMISES, reason)

    def refusal_to_extend(self, reason: Reason) -> str:
        return self._say(REFUSALS_TO_EXTEND, reason)

    def _say(self, sentences: dict[Why, str], reason: Reason) -> str:
        return sentences[reason.why].format_map(self._words(reason))

    def _words(self, reason: Reason) -> dict[str, object]:
        job = self.jobs.get(reason.other_job)
        words: dict[str, object] = {
            "job": f"{job.owner}’s job #{job.pk}" if job else "another job",
            "node": self.nodes.get(reason.node),
            "at": _moment(reason.at),
            "slice_end": _moment(reason.slice_ends_at),
            "own_use": format_hours(reason.own_use or 0),
            "other_use": format_hours(reason.other_use or 0),
            "last_slice": "",
            "comparison": "",
        }
        if reason.slice_ends_at:
            words["last_slice"] = ", after the slice of {job} ends at {slice_end}".format_map(words)
        for side, figures in (("own", reason.own), ("other", reason.other)):
            if figures:
                words[side], words[f"{side}_figures"] = self.accounts[figures.account], _figures(figures)
        if reason.own and reason.other:
            if reason.own.account == reason.other.account:
                words["comparison"] = " of the same project"
            else:
                words["comparison"] = ": {own} ({own_figures}) against {other} ({other_figures})".format_map(
                    words
                )
        return words


def format_standing(standing: float) -> str:
    return "none" if math.isinf(standing) else f"{standing:.2f}"


def _figures(figures: Figures) -> str:
    if math.isinf(figures.standing):
        return "no weight"
    held = f"{format_gpus(figures.held)} on a weight of {figures.weight:.4g}"
    return f"standing {format_standing(figures.standing)}, {held}"


def _moment(seconds: int | None) -> str:
    return "" if seconds is None else format_moment(from_seconds(seconds))
