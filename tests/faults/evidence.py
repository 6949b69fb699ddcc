"""Holds the portal's records against what the jobs themselves saw: see witness.py."""

import json
import time
from collections import Counter, defaultdict

# The portal counts whole seconds, and a process starts and is seen to end a moment after the fact.
ROUNDING_S = 1.5
CHARGE_TOLERANCE_S = 2.5


def now():
    """By the journal's clock."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def make_folder(folder):
    """Jobs may run as any Unix user."""
    folder.mkdir()
    folder.chmod(0o777)
    (folder / "journal").touch()
    (folder / "journal").chmod(0o666)
    return folder


def read_journal(folder):
    lines = (folder / "journal").read_text().splitlines(keepends=True)
    return [json.loads(line) for line in lines if line.endswith("\n")]


def wrongs_seen(journal, *, slice_s, engine):
    """What no job may ever see, whatever the portal's records say."""
    for event in journal:
        if event["what"] == "clash":
            yield f"{event['over']} had two holders: {event}"
    starts = Counter(_process_of(event) for event in journal if event["what"] == "start")
    yield from (f"{process} started {count} times" for process, count in starts.items() if count > 1)
    for process, times in _by_process(journal).items():
        least_s = slice_s - ROUNDING_S - engine.kept_from_starting_s(times["start"])
        if "notice" in times and (ran_s := times["notice"] - times["start"]) < least_s:
            yield f"{process} had its notice after {ran_s:.1f} s of its slice"


def wrongs_in_record(journal, job, runs, *, work_s, engine):
    """For a job that the portal says has ended.

    A run's `unheard_s` is how long its engine, being down, may have kept its GPUs before its start or after
    its end. Its `head_start_s` is how long one rank ran before the last could, which need not be charged.
    One that is `in_crash` was under way in the seconds that its engine may have forgotten, or had a rank
    taken away by a fault. If its `end_is_untold`, that rank was killed before it could say how its job ended.
    """
    name = job["name"]
    ranks_by_run = runs_witnessed(journal, name)
    is_given_up = name in engine.forgotten and job["state"] == "failed" and "has no record" in job["note"]
    if job["state"] != "finished" and not is_given_up:
        yield f"{name} is {job['state']}: {job['note']}"

    worked_s = 0
    for run in runs:
        ranks = ranks_by_run.pop(run["number"], [])
        subject = f"Run {run['number']} of {name}, which is {run['phase']},"
        yield from (
            f"{subject} {wrong}" for wrong in _wrongs_in_run(run, ranks, job, is_last=run is runs[-1])
        )
        worked_s += _held_s(ranks) if all("end" in times for times in ranks) else 0
    if worked_s < work_s and not is_given_up:
        yield f"{name} ended after {worked_s:.1f} of its {work_s} s of work"
    for number, ranks in ranks_by_run.items():
        # An engine ends a run whose start it has forgotten, and the portal may never have been shown it.
        if _has_finished(ranks) or not engine.may_have_forgotten(min(times["start"] for times in ranks)):
            yield f"The portal has no record of run {number} of {name}"


def runs_witnessed(journal, name):
    """By the number of each run of a job, the times of its ranks' events."""
    ranks_by_run = defaultdict(list)
    for (job_name, run, _), times in _by_process(journal).items():
        if job_name == name:
            ranks_by_run[run].append(times)
    return ranks_by_run


def has_seen_a_turn(journal, *, since):
    """Whether a run has started since then, and has since been asked to yield."""
    return any(times["start"] > since and "notice" in times for times in _by_process(journal).values())


def _wrongs_in_run(run, ranks, job, *, is_last):
    if _has_finished(ranks) and not is_last and not run.get("end_is_untold"):
        yield "had finished its work, and was started again"
    elif run.get("in_crash") and run["phase"] in ("lost", "failed_to_start"):
        if run["charged_gpu_seconds"] and run["phase"] == "failed_to_start":
            yield "was charged"
    elif len(ranks) != (0 if run["phase"] == "failed_to_start" else len(run["nodes"])):
        yield f"started on {len(ranks)} of its nodes"
    elif not all("end" in times for times in ranks):
        yield "was killed"
    else:
        held_s, charged_s = _held_s(ranks), run["charged_gpu_seconds"] / job["gpus"]
        least_s, most_s = held_s - run.get("head_start_s", 0), held_s + run.get("unheard_s", 0)
        if not least_s - CHARGE_TOLERANCE_S <= charged_s <= most_s + CHARGE_TOLERANCE_S:
            yield f"held its GPUs for {held_s:.1f} s, and was charged for {charged_s} s"


def _held_s(ranks):
    return max(t["end"] for t in ranks) - min(t["start"] for t in ranks) if ranks else 0


def _has_finished(ranks):
    return bool(ranks) and all("end" in times and "notice" not in times for times in ranks)


def _process_of(event):
    return event["job"], event["run"], event["rank"]


def _by_process(journal):
    times = defaultdict(dict)
    for event in journal:
        times[_process_of(event)][event["what"]] = event["at"]
    return times
