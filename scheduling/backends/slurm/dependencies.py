"""Whether a held job's dependency is met. Slurm itself looks at that only once a minute."""

import re
from collections import defaultdict
from collections.abc import Sequence

from .records import Record

_ON_AN_END = re.compile(r"(?P<kind>afterok|afterany):(?P<id>\d+(?:_\d+)?)(?:_\*)?\(unfulfilled\)")


class Dependencies:
    def __init__(self, queue: Sequence[Record]) -> None:
        # An array's id stands for all of its tasks.
        self._by_id: dict[str, list[Record]] = defaultdict(list)
        for record in queue:
            for name in {record.id, record.raw_id, record.id.partition("_")[0]}:
                self._by_id[name].append(record)

    def is_met(self, dependency: str) -> bool:
        """Only the common kinds are judged. The others are left to Slurm."""
        if "?" in dependency:
            return any(map(self._has_ended, dependency.split("?")))
        return all(map(self._has_ended, dependency.split(",")))

    def _has_ended(self, part: str) -> bool:
        match = _ON_AN_END.fullmatch(part)
        if not match or not (records := self._by_id.get(match["id"])):
            return False
        if match["kind"] == "afterok":
            return all(record.state == "COMPLETED" for record in records)
        return not any(record.is_in_queue for record in records)
