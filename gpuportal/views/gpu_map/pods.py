"""Where work runs in Pods, the portal only counts each one's GPUs. Samples say which they really are."""

from collections import Counter
from collections.abc import Iterable, Mapping

from metrics.telemetry.readings import latest_readings
from scheduling.gpu_map.holds import Hold, runs_at
from scheduling.gpu_map.moments import Moment
from scheduling.gpu_map.rows import NodeRow, mark_booked, read_rows, slots_of
from scheduling.models import Node


def read_placed_rows(nodes: Iterable[Node], moment: Moment, *, few: bool) -> list[NodeRow]:
    """As `read_rows`, with each Pod on the GPUs that its samples name."""
    rows = read_rows(nodes, moment, few=few)
    shared = [row for row in rows if row.node.cluster.kind.pod_of_run and _is_shared(row)]
    if not shared:
        return rows
    readings = latest_readings([slot.gpu_id for slot in slots_of(shared)], at=moment.at)
    pods = {gpu_id: reading.pod for gpu_id, reading in readings.items() if not reading.is_stale(moment.at)}
    runs = runs_at(moment).filter(job__in={slot.hold.job_id for slot in slots_of(shared) if slot.hold})
    run_keys = dict(runs.values_list("job", "key"))
    for row in shared:
        if any(slot.gpu_id in pods for slot in row.slots):
            _place(row, pods, run_keys)
            mark_booked(row, moment.at)
    return rows


def _is_shared(row: NodeRow) -> bool:
    return len({slot.hold for slot in row.slots}) > 1


def _place(row: NodeRow, pods: Mapping[int, str], run_keys: Mapping[int, str]) -> None:
    unplaced = Counter(slot.hold for slot in row.slots if slot.hold)
    by_pod = {_pod_of(hold, row.node, run_keys): hold for hold in unplaced}
    for slot in row.slots:
        pod = pods.get(slot.gpu_id, "")
        # A run's Pod has its rank at the end.
        hold = by_pod.get(pod) or by_pod.get(pod.rpartition("-")[0]) if pod else None
        slot.hold, slot.is_pencilled = hold if hold and unplaced[hold] else None, False
        if slot.hold:
            unplaced[slot.hold] -= 1

    rest, holds = [slot for slot in row.slots if not slot.hold], list(unplaced.elements())
    # Work that has all that is left of the node leaves no doubt.
    is_in_doubt = len(set(holds)) > 1 or 0 < len(holds) < len(rest)
    for slot in rest:
        slot.hold, slot.is_pencilled = holds.pop(0) if holds else None, is_in_doubt


def _pod_of(hold: Hold, node: Node, run_keys: Mapping[int, str]) -> str:
    pod_of_run = node.cluster.kind.pod_of_run
    if pod_of_run and hold.job_id and hold.job_id in run_keys:
        return pod_of_run(node.cluster.options, run_keys[hold.job_id])
    return f"{hold.owner}/{hold.name.removeprefix('pod ')}"
