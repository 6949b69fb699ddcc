"""Celery's beat, made to carry on when the clock is set back. Its own would wait for the old time."""

from typing import Any

from celery.beat import PersistentScheduler


class Scheduler(PersistentScheduler):
    max_interval = 5

    def tick(self, *arguments: Any, **options: Any) -> float:
        now = self.app.now()
        for entry in self.schedule.values():
            if entry.last_run_at and entry.last_run_at > now:
                entry.last_run_at = now
                self.populate_heap()
        return super().tick(*arguments, **options)
