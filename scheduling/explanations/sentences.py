"""Rule 10: the planner's reasons as plain sentences, with the figures that it used."""

import math
from collections.abc import Iterable

from budgets.models import Account
from gpuportal.core.clock import format_moment, from_seconds, now, to_seconds
from gpuportal.core.lib.amounts import format_gpus, format_hours, format_number
from gpuportal.core.lib.durations import HOUR
from scheduling.models import Job, Node
from scheduling.planner.decisions import Reason, ShareFigures, Why

# `Explainer._words` fills the placeholders. A kind of reason can read differently in each table.
STARTS = {
    Why.FREE_GPUS: "Its turn came and GPUs were free.",
    Why.QUICK: "It went ahead of the queue as a quick job.",
    Why.RESERVED: "It got the GPUs that were kept for it, promised by {at}.",
    Why.BACKFILL: "It filled a gap: it can yield before {job} is due at {at}.",
    Why.SPARE: "It started as spare, on GPUs that no funded job could use.",
    Why.REPLACEMENT: "It went ahead of the queue, having lost a node.",
    Why.BOOKING: "It started in its project’s booking {booking}, which pays for it.",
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
    Why.OWN_SHARE: "Preempted for {job}, which was within the share of {other} "
    "({other_figures} with that job) and could have no other room in time. "
    "This job keeps its claim on those beyond their share.",
    Why.PRIORITY: "Preempted for {job}, which has a higher priority in the same project.",
    Why.MEMBER_USE: "Preempted for {job} of the same project, whose owner had used {other_use} GPU-hours "
    "against {own_use}.",
    Why.OVERTOOK: "Preempted for {job} of the same project, which it had overtaken and which has now waited "
    "for the gap.",
    Why.REPACK: "Moved to free GPUs on another node, so that {job} gets this node whole.",
    Why.WAS_SPARE: "It was spare, so it yielded to {job}, which is funded.",
    Why.BOOKING: "Preempted for {job}, whose project has booked these GPUs (booking {booking}).",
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
    "but neither its share nor a clear lead in standing lets it preempt {job}{no_claim}.",
    Why.SOONER_ELSEWHERE: "Another of its pools can start it sooner. It starts here if GPUs come free first.",
    Why.FUNDED_ELSEWHERE: "Its project has too few free hours here, so it waits for a pool that can fund it.",
    Why.NO_SPARE_GPUS: "It can only run as spare, and no GPUs are left over for it.",
    Why.PROTECTION_CAP: "It is uninterrupted, and {capped} With a slice, or a time limit no longer than a "
    "slice, it would not wait for this.",
    Why.NO_NODES: "The nodes that are in service and suit it have too few usable GPUs.",
    Why.OUTSIDE_WORK: "Work that the portal did not start is on the nodes that it needs. {outside_end}",
    Why.HANDED_BACK: "{cluster} has been handed back to Slurm, so the portal starts nothing there until an "
    "operator takes it back.",
    Why.UNREACHABLE: "{cluster} cannot be reached, so nothing starts there until it answers again.",
    Why.MAINTENANCE: "Its slice or time limit would run into maintenance of the nodes that it needs: "
    "{node} from {at}.",
    Why.REPLACEMENT: "It has lost a node, and no other can be had yet. The rest are kept for it until {at}.",
    Why.BOOKING: "Its slice or time limit would run into booking {booking}, which has the GPUs that it needs "
    "from {at}. Until then they go to shorter jobs, and to spare ones.",
    Why.PAUSED: "On-call has paused this pool, so nothing starts.",
}
VOID_PROMISES = {
    Why.NODE_LOST: "{node} was reserved for it, and is now lost, draining, or taken by outside work.",
    Why.JOB_CHANGED: "The job or its funding changed.",
    Why.MAINTENANCE: "Its slice would now run into the maintenance of {node} from {at}.",
    Why.REPLACEMENT: "It waited for the GPUs of {job}, which has lost a node and starts its slice again.",
    Why.BOOKING: "Its slice would now run into booking {booking}, from {at}.",
    Why.PAUSED: "On-call has paused the pool.",
    Why.OUTAGE: "The dispatcher was down when notice had to be given. It is now promised a start by {at}.",
}
REFUSALS_TO_EXTEND = {
    Why.BEING_FREED: "The run has already had its notice.",
    Why.DRAIN: "{node} is being drained.",
    Why.MAINTENANCE: "{node} has maintenance from {at}.",
    Why.BOOKING: "Booking {booking} has these GPUs from {at}.",
    Why.PROMISE: "{job} is promised these GPUs by {at}.",
    Why.BETTER_CLAIM: "{job} is waiting with a better claim{claim}.",
    Why.QUICK: "It has its GPUs only because it is a quick job.",
    Why.OUT_OF_BUDGET: "The project's budget does not cover it.",
    Why.PROTECTION_CAP: "That would be longer than a slice, and {capped}",
}
RESERVED_NOW = "It needs {node}, which is reserved in Slurm until {until}."
RESERVED_LATER = (
    "Its slice or time limit would run into a reservation in Slurm of the nodes that it needs: "
    "{node} from {at} until {until}."
)
BOOKED_NOW = "The GPUs that it needs are in booking {booking}. While they are idle, only spare jobs get them."
MOST_DECIMALS = 9
CLAIM = ": {other} ({other_figures} with that job) went before {own} ({own_figures})"
CAPPED = (
    "{own} ({own_figures}) has {gpus} protected that way. More would be beyond its weight and its savings, "
    "on GPUs that others are likely to ask for."
)
OUTSIDE_ENDS = "By its time limits, enough of it ends by {at}."
OUTSIDE_GOES_ON = "The portal cannot tell when that will end."
NO_CLAIM = ": {own} ({own_figures} with this job) against {other} ({other_figures})"


class Explainer:
    """Turns reasons into sentences. It looks up all their names at once, so a list costs three queries."""

    def __init__(self, reasons: Iterable[Reason]) -> None:
        reasons = list(reasons)
        sides = [side for reason in reasons for side in (reason.own, reason.other) if side]
        jobs = Job.objects.select_related("owner").only("priority", "owner__username", "owner__full_name")
        self.jobs = jobs.in_bulk({reason.other_job for reason in reasons if reason.other_job})
        self.accounts = Account.objects.in_bulk({side.account for side in sides})
        nodes = Node.objects.select_related("cluster")
        self.nodes = nodes.in_bulk({reason.node for reason in reasons if reason.node})

    def start(self, reason: Reason) -> str:
        return self._say(STARTS, reason)

    def preemption(self, reason: Reason) -> str:
        return self._say(PREEMPTIONS, reason)

    def wait(self, reason: Reason, job: Job) -> str:
        if reason.why is Why.MAINTENANCE and (sentence := self._wait_for_reserved_node(reason)):
            return sentence
        if reason.why is Why.BOOKING and (reason.at or 0) <= to_seconds(now()):
            return BOOKED_NOW.format(booking=reason.booking)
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

    def _wait_for_reserved_node(self, reason: Reason) -> str:
        """The planner takes an engine's reservation for maintenance."""
        node = self.nodes.get(reason.node)
        for start, end in node.reserved if node else ():
            if start == reason.at:
                sentence = RESERVED_NOW if start <= to_seconds(now()) else RESERVED_LATER
                return sentence.format(node=node, at=_moment(start), until=_moment(end))
        return ""

    def _say(self, sentences: dict[Why, str], reason: Reason) -> str:
        return sentences[reason.why].format_map(self._words(reason))

    def _words(self, reason: Reason) -> dict[str, object]:
        job, node = self.jobs.get(reason.other_job), self.nodes.get(reason.node)
        words: dict[str, object] = {
            "job": f"{job.owner}’s job #{job.pk}" if job else "another job",
            "node": node,
            "booking": reason.booking,
            "cluster": f"The cluster {node.cluster}" if node else "Its cluster",
            "outside_end": OUTSIDE_ENDS.format(at=_moment(reason.at)) if reason.at else OUTSIDE_GOES_ON,
            "at": _moment(reason.at),
            "slice_end": _moment(reason.slice_ends_at),
            **dict(zip(("own_use", "other_use"), _uses(reason), strict=True)),
            "last_slice": "",
            "claim": "",
            "no_claim": "",
        }
        if reason.slice_ends_at:
            words["last_slice"] = ", after the slice of {job} ends at {slice_end}".format_map(words)
        for side, figures in (("own", reason.own), ("other", reason.other)):
            if figures:
                words[side] = self.accounts[figures.account]
                words[f"{side}_figures"] = _figures(figures, decimals=_decimals(reason))
        if reason.why is Why.PROTECTION_CAP:
            words["capped"] = CAPPED.format_map(words | {"gpus": format_gpus(reason.gpus or 0)})
        if reason.own and reason.other and reason.own.account == reason.other.account:
            words["no_claim"] = " of the same project"
        elif reason.own and reason.other:
            words["claim"], words["no_claim"] = (clause.format_map(words) for clause in (CLAIM, NO_CLAIM))
        return words


def _decimals(reason: Reason) -> int:
    """The fewest decimals that tell the two standings apart from each other, and from the limit of 1."""
    standings = {side.standing for side in (reason.own, reason.other) if side} | {1.0}
    shows_all = (
        n for n in range(2, MOST_DECIMALS) if len({f"{each:.{n}f}" for each in standings}) == len(standings)
    )
    return next(shows_all, MOST_DECIMALS)


def _uses(reason: Reason) -> list[str]:
    """Format two members' GPU-hours with enough decimals to differ. Four decimals show one second."""
    uses = [reason.own_use or 0, reason.other_use or 0]
    rounded = [
        [format_hours(use) for use in uses],
        *([f"{use / HOUR:,.{n}f}" for use in uses] for n in (2, 3, 4)),
    ]
    return next((pair for pair in rounded if pair[0] != pair[1]), rounded[0])


def _figures(figures: ShareFigures, *, decimals: int) -> str:
    if math.isinf(figures.standing):
        return f"no weight, {format_gpus(figures.held)}"
    return (
        f"standing {figures.standing:.{decimals}f}, weight {format_number(figures.weight)}, "
        f"{format_gpus(figures.held)}"
    )


def _moment(seconds: int | None) -> str:
    return "" if seconds is None else format_moment(from_seconds(seconds))
