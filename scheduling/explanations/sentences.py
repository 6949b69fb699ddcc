"""Rule 10: the planner's reasons as plain sentences, with the figures that it used."""

import math
from collections.abc import Iterable

from budgets.models import Account
from gpuportal.core.amounts import format_gpus, format_hours, format_number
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
    Why.REPLACEMENT: "It went ahead of the queue, having lost a node.",
}
PREEMPTIONS = {
    Why.DRAIN: "Preempted because {node} is being drained.",
    Why.MAINTENANCE: "Preempted because {node} has maintenance from {at}.",
    Why.PARKED: "Its GPUs were idle, so it was the first to yield to {job}.",
    Why.REPLACEMENT: "Preempted for {job}, which had lost a node and has first claim on another.",
    Why.PROMISE: "Preempted for {job}, which was promised these GPUs by {at}{claim}.",
    Why.QUICK: "Preempted for {job}, a quick job.",
    Why.SHARE: "Preempted for {job}: {other} was within its share ({other_figures} with that job) "
    "and {own} was not ({own_figures}).",
    Why.STANDING: "Preempted for {job}: the standing of {other} ({other_figures} with that job) was lower "
    "than that of {own} ({own_figures}) by more than the gap.",
    Why.NO_OTHER_ROOM: "Preempted for {job}, for which no other room could ever be made: the standing of "
    "{other} ({other_figures} with that job) was lower than that of {own} ({own_figures}).",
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
    Why.BEHIND_ACCOUNT: "It waits behind {job}, because {other} ({other_figures} with that job) "
    "goes before {own} ({own_figures} with this one).",
    Why.BEHIND_IN_PROJECT: "It waits behind {job} of the same project, {first_because}.",
    Why.SLICES_RUNNING: "It is next, but the GPUs are held by runs inside their slices, "
    "such as {job} until {slice_end}.",
    Why.NO_CLAIM: "It is next for GPUs that come free, "
    "but neither share nor standing lets it preempt {job}{no_claim}.",
    Why.NO_SPARE_GPUS: "It can only run as spare, and no GPUs are left over for it.",
    Why.LONG_SLICE_CAP: "It asks for a long slice, and long slices already hold all the GPUs that they may.",
    Why.NO_NODES: "The nodes that are in service and suit it have too few usable GPUs.",
    Why.MAINTENANCE: "Its slice would run into maintenance of the nodes that it needs: {node} from {at}.",
    Why.REPLACEMENT: "It has lost a node, and no other can be had yet. The rest are kept for it until {at}.",
    Why.PAUSED: "On-call has paused this pool, so nothing starts.",
}
VOID_PROMISES = {
    Why.NODE_LOST: "{node} was reserved for it, and is now lost, draining, or taken by outside work.",
    Why.JOB_CHANGED: "The job or its funding changed.",
    Why.MAINTENANCE: "Its slice would now run into the maintenance of {node} from {at}.",
    Why.REPLACEMENT: "It waited for the GPUs of {job}, which has lost a node and starts its slice again.",
    Why.PAUSED: "On-call has paused the pool.",
    Why.OUTAGE: "The dispatcher was down when notice had to be given. It is now promised a start by {at}.",
}
REFUSALS_TO_EXTEND = {
    Why.BEING_FREED: "The run has already had its notice.",
    Why.DRAIN: "{node} is being drained.",
    Why.MAINTENANCE: "{node} has maintenance from {at}.",
    Why.PROMISE: "{job} is promised these GPUs by {at}.",
    Why.BETTER_CLAIM: "{job} is waiting with a better claim{claim}.",
    Why.QUICK: "It holds GPUs that are kept for quick jobs.",
    Why.OUT_OF_BUDGET: "The project's budget does not cover it.",
    Why.LONG_SLICE_CAP: "Long slices already hold all the GPUs that they may.",
}
CLAIM = ": {other} ({other_figures} with that job) went before {own} ({own_figures})"
NO_CLAIM = ": {own} ({own_figures} with this job) against {other} ({other_figures})"


class Explainer:
    """Looks up every name that some reasons mention at once, so that a list costs three queries."""

    def __init__(self, reasons: Iterable[Reason]) -> None:
        reasons = list(reasons)
        sides = [side for reason in reasons for side in (reason.own, reason.other) if side]
        jobs = Job.objects.select_related("owner").only("priority", "owner__username", "owner__full_name")
        self.jobs = jobs.in_bulk({reason.other_job for reason in reasons if reason.other_job})
        self.accounts = Account.objects.in_bulk({side.account for side in sides})
        self.nodes = Node.objects.in_bulk({reason.node for reason in reasons if reason.node})

    def start(self, reason: Reason) -> str:
        return self._say(STARTS, reason)

    def preemption(self, reason: Reason) -> str:
        return self._say(PREEMPTIONS, reason)

    def wait(self, reason: Reason, job: Job) -> str:
        ahead = self.jobs.get(reason.other_job)
        if ahead and ahead.priority > job.priority:
            first_because = f"which has a higher priority ({ahead.priority} against {job.priority})"
        elif (reason.other_use or 0) < (reason.own_use or 0):
            first_because = "whose owner has used less ({other_use} GPU-hours against {own_use})"
        else:
            first_because = "which has an earlier place"
        return self._say({reason.why: WAITS[reason.why].replace("{first_because}", first_because)}, reason)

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
            "claim": "",
            "no_claim": "",
        }
        if reason.slice_ends_at:
            words["last_slice"] = ", after the slice of {job} ends at {slice_end}".format_map(words)
        for side, figures in (("own", reason.own), ("other", reason.other)):
            if figures:
                words[side], words[f"{side}_figures"] = self.accounts[figures.account], _figures(figures)
        if reason.own and reason.other and reason.own.account == reason.other.account:
            words["no_claim"] = " of the same project"
        elif reason.own and reason.other:
            words["claim"], words["no_claim"] = (clause.format_map(words) for clause in (CLAIM, NO_CLAIM))
        return words


def _figures(figures: Figures) -> str:
    if math.isinf(figures.standing):
        return f"no weight, {format_gpus(figures.held)}"
    return (
        f"standing {figures.standing:.2f}, weight {format_number(figures.weight)}, "
        f"{format_gpus(figures.held)}"
    )


def _moment(seconds: int | None) -> str:
    return "" if seconds is None else format_moment(from_seconds(seconds))
