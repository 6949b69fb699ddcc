"""`gpuportal who`, `drain` and `resume`"""

from argparse import BooleanOptionalAction, Namespace
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from gpuportal.cli.connecting import connect
from gpuportal.cli.errors import Failure
from gpuportal.cli.options import add_command, add_completed, add_pool, check_names
from gpuportal.cli.output import moment, print_json, print_table, say
from gpuportal.client import Portal
from gpuportal.client.connection import Json

from .control import for_each


def add_to(subparsers: Any) -> None:
    parser = add_command(subparsers, "who", who)
    parser.add_argument(
        "text", nargs="?", default="", metavar="TEXT", help="part of a node, person, project or job"
    )
    add_pool(parser, "only in this pool")
    parser.add_argument(
        "--at", metavar="MOMENT", help="as it stood then, such as 2030-03-01T14:30 portal time"
    )

    draining = add_command(
        subparsers, "drain", drain, example='  gpuportal drain n12 n13 --reason "Loud fan"'
    )
    draining.add_argument("--reason", required=True, help="everyone can read it")
    resuming = add_command(subparsers, "resume", resume)
    resuming.add_argument(
        "--repaired", action=BooleanOptionalAction, help="whether its faulty GPUs are given out again"
    )
    for parser in (draining, resuming):
        add_completed(parser, _node_names, "nodes", nargs="+", metavar="NODE")
        parser.add_argument("--cluster", help="needed if two clusters have a node of this name")


def who(options: Namespace) -> None:
    """Show who holds which GPU."""
    portal = connect()
    everything = list(portal.each("gpus/", pool=options.pool, at=options.at))[::-1]
    if not everything:
        check_names(portal, pool=options.pool)
    wanted = options.text.casefold()
    gpus = [gpu for gpu in everything if wanted in " ".join([gpu["node_name"], *_holding(gpu)]).casefold()]
    if options.json:
        print_json(gpus)
    elif gpus:
        indices = defaultdict(list)
        for gpu in gpus:
            indices[gpu["node"], gpu["node_name"], _holding(gpu)].append(gpu["index"])
        rows = [
            [node, _ranges(each), *holding]
            for (_, node, holding), each in sorted(indices.items(), key=_place)
        ]
        print_table(["NODE", "GPUS", "HOLDER", "PROJECT", "JOB", "NAME", "STATUS", "CONDITION"], rows)
    else:
        say("No GPU matches.")


def drain(options: Namespace) -> int:
    """Let nodes empty as their slices end, for repair."""

    def describe(node: Json) -> str:
        if waits_for := node.get("drain_waits_for"):
            return f"{node['name']} is draining. It waits for {waits_for}."
        empty = (
            f"Its runs will have left by {moment(node['empty_by'])}" if node["empty_by"] else "It has no runs"
        )
        return f"{node['name']} is draining. {empty}."

    portal, body = connect(), {"reason": options.reason}
    return for_each(
        options.nodes,
        lambda name: portal.post(f"nodes/{_id_of(portal, name, options.cluster)}/drain/", body),
        describe,
        as_json=options.json,
    )


def resume(options: Namespace) -> int:
    """Put drained or faulty nodes back in service."""
    portal, body = connect(), {} if options.repaired is None else {"repaired": options.repaired}
    return for_each(
        options.nodes,
        lambda name: portal.post(f"nodes/{_id_of(portal, name, options.cluster)}/resume/", body),
        lambda node: " ".join([f"{node['name']} is back in service.", *node.get("faults", ())]),
        as_json=options.json,
    )


def _id_of(portal: Portal, name: str, cluster: str | None) -> int:
    found = list(portal.each("nodes/", name=name, cluster=cluster)) if name else []
    if not found:
        raise Failure(f"There is no node named {name}. `gpuportal who` lists them.")
    if len(found) > 1:
        raise Failure(
            f"Give --cluster: {' and '.join(node['cluster'] for node in found)} each have a {name}."
        )
    return found[0]["id"]


def _node_names(portal: Portal) -> list[str]:
    return [node["name"] for node in portal.each("nodes/")]


def _holding(gpu: Json) -> tuple[str, ...]:
    condition = "faulty" if gpu["healthy"] is False else gpu["node_condition"]
    if holder := gpu["holder"]:
        status = holder["phase"].replace("_", " ")
        if holder["phase"] == "in_slice":
            status = f"in booking {holder['booking']}" if holder["booking"] else status
            status += f" until {moment(holder['slice_ends_at'])}"
        project, job_id = holder["project_path"] or "", str(holder["job"] or "")
        return holder["owner"], project, job_id, holder["name"], status, condition
    if owners := sorted({each["holder"]["owner"] for each in gpu["unplaced"]}):
        return " or ".join(owners), "", "", "", "outside", condition
    booking = gpu["kept_for_booking"]
    return "", "", "", "", f"kept for booking {booking}" if booking else "free", condition


def _place(item: tuple[tuple[Any, ...], list[int]]) -> tuple[int, int]:
    (node_id, *_), indices = item
    return node_id, min(indices)


def _ranges(indices: Sequence[int]) -> str:
    """Such as 0-3,6."""
    runs = groupby(enumerate(sorted(indices)), key=lambda pair: pair[1] - pair[0])
    stretches = [[index for _, index in run] for _, run in runs]
    return ",".join(f"{each[0]}-{each[-1]}" if len(each) > 1 else str(each[0]) for each in stretches)
