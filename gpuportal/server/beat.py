"""Celery's beat, made to carry on when the clock is set back. Its own would wait for the old time."""

from typing import Any

from celery.beat import PersistentScheduler, ScheduleEntry

from .turns import signature


class Scheduler(PersistentScheduler):
    max_interval = 5

    def apply_entry(self, entry: ScheduleEntry, producer: Any = None) -> None:
        entry.options = (entry.options or {}) | {"headers": signature()}
        super().apply_entry(entry, producer)

    def tick(self, *arguments: Any, **options: Any) -> float:
        now = self.app.now()
        for entry in self.schedule.values():
            if entry.last_run_at and entry.last_run_at > now:
                entry.last_run_at = now
                self.populate_heap()
        return super().tick(*arguments, **options)
