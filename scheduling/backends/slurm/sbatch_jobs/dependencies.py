"""Whether a held job's dependency is met. Slurm itself looks at that only once a minute."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence

from scheduling.backends.slurm.reading.records import PENDING, Record

_ON_AN_END = re.compile(r"(?P<kind>afterok|afterany):(?P<id>\d+(?:_\d+)?)(?:_\*)?\(unfulfilled\)")
_ON_A_JOB = re.compile(r"(after[a-z]*):(\d+(?:_\d+)?)[^,?(]*\(unfulfilled\)")


class Dependencies:
    def __init__(self, queue: Sequence[Record], unsettled: Collection[str] = ()) -> None:
        """`unsettled` are jobs whose runs the portal has yet to judge: one that exited may be put back."""
        self._unsettled = unsettled
        self._first_of_name: dict[tuple[str, str], int] = {}
        # An array's id stands for all of its tasks.
        self._by_id: dict[str, list[Record]] = defaultdict(list)
        for record in queue:
            for name in {record.id, record.raw_id, record.id.partition("_")[0]}:
                self._by_id[name].append(record)
            if not self._has_left(record):
                alike, raw_id = (record.owner, record.name), int(record.raw_id)
                # A singleton waits for older jobs of its name, and for any that runs.
                place = raw_id if record.state == PENDING else 0
                self._first_of_name[alike] = min(place, self._first_of_name.get(alike, place))

    def is_met(self, dependency: str, *, of: Record) -> bool:
        """Only the common kinds are judged. The others are left to Slurm."""
        if "?" in dependency:
            return any(self._holds(part, of) for part in dependency.split("?"))
        return all(self._holds(part, of) for part in dependency.split(","))

    def is_about_to_be_judged(self, dependency: str) -> bool:
        """Whether a job that it names has moved on, and Slurm has yet to say what follows."""
        for kind, job_id in _ON_A_JOB.findall(dependency):
            too_early = (PENDING,) if kind == "after" else (PENDING, "RUNNING")
            moved_on = [record.state not in too_early for record in self._by_id.get(job_id, ())]
            if all(moved_on) or (kind == "aftercorr" and any(moved_on)):
                return True
        return False

    def _holds(self, part: str, waiting: Record) -> bool:
        if part == "singleton(unfulfilled)":
            is_first = self._first_of_name.get((waiting.owner, waiting.name)) == int(waiting.raw_id)
            return is_first and not waiting.details.get("array_task_string")
        match = _ON_AN_END.fullmatch(part)
        if not match or not (records := self._by_id.get(match["id"])):
            return False
        all_ok = all(record.state == "COMPLETED" for record in records)
        return all(map(self._has_left, records)) and (all_ok or match["kind"] == "afterany")

    def _has_left(self, record: Record) -> bool:
        return not record.is_in_queue and record.id not in self._unsettled
