"""Loaded into the workers of two portals under test."""

import os
from datetime import timedelta
from pathlib import Path

from budgets import locking
from gpuportal.celery import app
from gpuportal.server import stale_locks, turns
from scheduling.dispatcher import lease

# What a frozen portal holds is let go sooner.
lease.LEASE = locking.LONGEST_SILENCE = timedelta(seconds=10)
stale_locks.LONGEST_S = 10


@app.task(name="tick", bind=True)
def tick(task):
    with Path(os.environ["FAULTS_FOLDER"], "ticks").open("a") as ticks:
        print(task.request.headers[turns.HEADER], file=ticks)
