"""Short ways to describe a pool. Jobs, accounts and people have names where the product has numbers."""

from scheduling.planner.snapshot import DAY, HOUR, Account, Job, Node, Run, Settings, Snapshot

NOW = 100 * DAY
MINUTE = 60
GRACE = 60
WINDOW = Settings().standing_window_s
HANDOVER = Settings().handover_s


def account(name, weight, standing=0.0, parent=None, **fields):
    entitled = weight * WINDOW
    return Account(name, parent, weight, used=round(standing * entitled), entitled=entitled, **fields)


def node(number, gpus=8, **fields):
    return Node(number, **{"cluster": 0, "gpus": gpus, "installed_gpus": gpus} | fields)


def nodes(count, gpus=8, **fields):
    return [node(number, gpus, **fields) for number in range(count)]


def job(name, gpus, **fields):
    """The project is the name without its digits: "a2" belongs to "a", and so does its owner."""
    project = name.rstrip("0123456789")
    defaults = {
        "project": project,
        "user": project,
        "slice_s": HOUR,
        "grace_s": GRACE,
        "queued_at": NOW - HOUR,
    }
    return Job(name, gpus=gpus, **defaults | fields)


def run(name, placement, *, slice_left=0, kill_at=None, quick=False, displaced=(), age=2 * HOUR, **fields):
    """A run that is past its slice, unless `slice_left` says otherwise."""
    its_job = job(name, sum(placement.values()), **{"queued_at": NOW - DAY} | fields)
    return Run(
        its_job, placement, NOW - age, NOW + slice_left, its_job.funded, quick, kill_at, frozenset(displaced)
    )


def pool(accounts, nodes, runs=(), waiting=(), reservations=(), **settings):
    return Snapshot(NOW, Settings(**settings), accounts, nodes, runs, waiting, reservations)


HEAVY_A = account("a", 4, standing=2)
LIGHT_B = account("b", 4, standing=0.1)


def started(decisions):
    return {start.job: dict(start.placement) for start in decisions.starts}


def preempted(decisions):
    return {notice.job: notice.reason.why for notice in decisions.preemptions}


def waits(decisions):
    return {name: reason.why for name, reason in decisions.waits.items()}


def promised(decisions):
    return {reservation.job: reservation.promised_at for reservation in decisions.reservations}
