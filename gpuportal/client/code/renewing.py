"""New snapshots for jobs that are to run again, with a fix."""

import os
from collections import defaultdict
from collections.abc import Iterable

from gpuportal.client.connection import Connection, Json
from gpuportal.client.errors import Invalid

from .recording import record_code


def with_new_snapshots(portal: Connection, job_ids: Iterable[int]) -> Json:
    """The body of a retry. Each directory of which these jobs have a snapshot is sent as it is now."""
    commands = defaultdict(list)
    for pk in job_ids:
        program = portal.get(f"jobs/{pk}/program/")
        if (version := program["code_version"]) and version["is_snapshot"]:
            commands[f"{version['folder']}/{version['subfolder']}".rstrip("/")].append(program["command"])
    if not commands:
        raise Invalid(
            "No job that is left to run has a snapshot. A job without one runs the code as it is now."
        )
    if missing := [each for each in commands if not os.path.isdir(each)]:  # noqa: PTH112 (it never raises)
        raise Invalid(f"The snapshot is of {missing[0]}, which is not on this machine.")
    jobs = ({"working_directory": each, "command": "\n".join(lines)} for each, lines in commands.items())
    return {"snapshots": [record_code(portal, terms, snapshot=True) for terms in jobs]}
