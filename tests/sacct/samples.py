"""Made-up output of sacct, laid out as Slurm lays it out."""

import json

HEADER = "JobID|JobName|User|Account|Partition|Submit|Start|End|Timelimit|NodeList|AllocTRES"
TRAIN = (
    "7|train|carol|chat|gpu|2027-02-13T08:00:00|2027-02-13T09:00:00|2027-02-13T11:00:00|1-00:00:00|n[1-2]|"
)
TRAIN += "cpu=8,gres/gpu:a100=8,gres/gpu=8,node=2"
SAMPLE = f"""\
{HEADER}
{TRAIN}
7.batch|batch||chat||2027-02-13T09:00:00|2027-02-13T09:00:00|2027-02-13T11:00:00||n1|gres/gpu=4,node=1
8_3|sweep|dave|vision|old|2027-02-13T09:30:00|2027-02-13T10:00:00|2027-02-13T10:30:00|45:00|n3|gres/gpu:v100=1
8_[4-9%2]|sweep|dave|vision|old|2027-02-13T09:30:00|Unknown|Unknown|45:00|None assigned|
9|going|dave|vision|gpu|2027-02-13T09:30:00|2027-02-13T10:00:00|Unknown|UNLIMITED|n3|gres/gpu=1
10|cpu|dave|vision|gpu|2027-02-13T09:30:00|2027-02-13T10:00:00|2027-02-13T10:30:00|45:00|n3|gres/gpumem=4G
"""

JOB = {
    "JobID": "7",
    "User": "carol",
    "Account": "chat",
    "Partition": "gpu",
    "Submit": "2027-02-13T08:00:00",
    "Start": "2027-02-13T09:00:00",
    "End": "2027-02-13T11:00:00",
    "Timelimit": "04:00:00",
    "NodeList": "n[1,3]",
    "AllocTRES": "billing=8,cpu=8,gres/gpu=4,mem=64G,node=2",
}
ALL = " ".join(JOB)


def printed(columns, *jobs, separator="|", end=""):
    """As `sacct --parsable2 --format=...`, where each job is JOB with some other cells."""
    rows = [columns.split(), *([(JOB | job).get(name, "") for name in columns.split()] for job in jobs)]
    return "".join(f"{separator.join(row)}{end}\n" for row in rows)


def as_fixed_width(text, separator="|", **widths):
    """Widths are in bytes. A longer cell ends in "+", but a time is just cut, and a number is not."""
    names, *rows = (line.split(separator) for line in text.splitlines())
    sizes = [widths.get(name, 50 if name == "AllocTRES" else 19) for name in names]

    def cell(name, text, size):
        content = text.replace("\\n", "\n").encode()
        if len(content) > size and name != "Priority":
            content = content[:size] if name in ("Start", "End") else content[: size - 1] + b"+"
        return (content.ljust(size) if name == "JobID" else content.rjust(size)) + b" "

    table = [names, ["-" * size for size in sizes], *rows]
    lines = (b"".join(map(cell, names, row, sizes)) + b"\n" for row in table)
    return b"".join(lines).decode(errors="surrogateescape")


def json_job(job_id, *, is_new=True, task=None, offset=None, end=1802516400, limit=240, state="COMPLETED"):
    """JOB, as Slurm 22.05 prints it, or as releases since 23.11 do."""

    def number(value):
        return {"set": value is not None, "infinite": False, "number": value or 0} if is_new else value

    resources = [("cpu", None, 8), ("node", None, 2), ("gres", "gpu", 4), ("gres", "gpu:a100", 4)]
    return {
        "job_id": job_id,
        "name": "caf\udce9",
        "user": "carol",
        "account": "chat",
        "nodes": "n[1,3]",
        "array": {"job_id": 0 if task is None else 5, "task_id": number(task)},
        "het": {"job_id": 0 if offset is None else 6, "job_offset": number(offset)},
        "state": {"current": [state] if is_new else state},
        "time": {"submission": 1802505600, "start": 1802509200, "end": end, "limit": number(limit)},
        "tres": {
            "allocated": [{"type": kind, "name": name, "count": count} for kind, name, count in resources]
        },
        "steps": [{"tres": {"allocated": []}}],
    }


def as_json(*jobs):
    jobs = jobs or [json_job(7) | {"name": "train"}]
    return json.dumps({"meta": {}, "jobs": jobs}, indent=1, ensure_ascii=False)
