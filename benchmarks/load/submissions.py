"""Jobs submitted through the API at a steady rate, while the dispatcher works."""

import json
import statistics
import time
import uuid
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing

from budgets.models import Membership
from gpuportal.core.services.tokens import create_token
from scheduling.models import Job

from .lab.building import JOB_SIZES
from .lab.size import Size
from .meter import watch
from .portal import Portal, running

A_SECOND = 100
SUBMITTERS = 150
MOST_AT_ONCE = 32
QUIET_S = 20


class Submitters:
    """People of different projects. As from the terminal, each call has its own connection and key."""

    def __init__(self, portal: Portal) -> None:
        members = Membership.objects.filter(account__is_project=True).select_related("user").order_by("id")
        self._portal = portal
        self._people = [
            (create_token(actor=member.user, name="load")[1], member.account_id)
            for member in members[:: len(members) // SUBMITTERS]
        ]

    def submit(self, number: int) -> int:
        token, project_id = self._people[number % len(self._people)]
        job = {"project": project_id, "pool": "h100", "command": "python train.py", "slice": "1h"}
        body = json.dumps(job | {"gpus": JOB_SIZES[number % len(JOB_SIZES)]})
        headers = {
            "Authorization": f"Bearer {token}",
            "Content-Type": "application/json",
            "Idempotency-Key": uuid.uuid4().hex,
        }
        with closing(self._portal.connect()) as web:
            web.request("POST", "/api/v1/jobs/", body, headers)
            response = web.getresponse()
            response.read()
            return response.status


def measure(size: Size, *, seconds: int = 30) -> None:
    with running(size) as portal, ThreadPoolExecutor(MOST_AT_ONCE) as threads:
        submitters = Submitters(portal)
        list(threads.map(submitters.submit, range(SUBMITTERS)))  # to warm up
        print(f"{size}, without submissions: {watch(portal, QUIET_S)}", flush=True)
        jobs_before, began = Job.objects.count(), time.monotonic()

        def submit_when_due(number: int) -> tuple[int, float, float]:
            """An answer is timed from when its call was due, so that falling behind shows."""
            due = began + number / A_SECOND
            time.sleep(max(0, due - time.monotonic()))
            return submitters.submit(number), due, time.monotonic()

        calls: list[Future] = [threads.submit(submit_when_due, each) for each in range(seconds * A_SECOND)]
        reading = watch(portal, seconds)
        for call in calls:
            call.cancel()
        answers = [call.result() for call in calls if not call.cancelled()]
        stored = Job.objects.count() - jobs_before

    took_s = max(answered for _, _, answered in answers) - began
    waits_ms = statistics.quantiles((1000 * (answered - due) for _, due, answered in answers), n=100)
    print(f"{size}, with them: {reading}")
    print(f"  statuses {dict(Counter(status for status, _, _ in answers))}, {stored} jobs stored")
    cpu_ms = 1000 * reading.cores["web"] * took_s / stored
    print(f"  {stored / took_s:.1f} a second, each {cpu_ms:.1f} ms of CPU")
    print(f"  ms until answered: median {waits_ms[49]:.0f}, 99th percentile {waits_ms[98]:.0f}")
