"""Loaded into each of the portal's processes. It lets a dispatcher kill or freeze itself at a chosen point.

A test writes the file `armed`. The first dispatcher to reach that point renames it, and signals itself.
"""

import json
import os
import sys
from contextlib import suppress
from datetime import timedelta
from functools import wraps
from pathlib import Path
from types import SimpleNamespace

from django.apps import AppConfig

LEASE_S = 3
# Between deciding and acting, in the order in which a dispatcher passes them.
POINTS = (
    "start_planned",
    "start_stored",
    "start_committed",
    "start_half_made",
    "start_made",
    "notice_planned",
    "notice_stored",
    "notice_committed",
    "notice_given",
    "end_stored",
    "end_committed",
)
# On Kubernetes alone, while it lets a gang's commands begin.
GO_POINTS = ("go_decided", "go_half_given")


class Rigging(AppConfig):
    name = "tests.faults"

    def ready(self):
        from budgets import locking
        from gpuportal.server import restarting
        from scheduling.backends.local import orders
        from scheduling.dispatcher import lease

        lease.LEASE = timedelta(seconds=LEASE_S)
        if "worker" in sys.argv:  # only these are frozen, and on a busy machine others can be as silent
            locking.LONGEST_SILENCE = lease.LEASE
        restarting.LONGEST_DELAY_S = 1
        folder = Path(os.environ["FAULTS_FOLDER"])
        # Supervisors inherit no variables, and they too must see the clock that the test steps.
        orders.sys = SimpleNamespace(executable=str(folder / "python"))
        Tripwire(folder).lay()


class Tripwire:
    def __init__(self, folder):
        self._armed, self._tripped = folder / "armed", folder / "tripped"
        self._lines_passed = 0

    def lay(self):
        from scheduling.backends.kubernetes import KubernetesBackend
        from scheduling.backends.kubernetes.api import Api
        from scheduling.backends.kubernetes.runs import starting
        from scheduling.backends.local import backend as local
        from scheduling.backends.slurm import SlurmBackend, control
        from scheduling.dispatcher import cycle, lease
        from scheduling.dispatcher.settling import runs as settling

        _wrap(cycle, "record", before=self._planned, after=self._stored)
        # Each backend, and the function that lets a run go once it has been prepared.
        for backend, last_step in (
            (local.LocalBackend, (local, "hand_over")),
            (SlurmBackend, (control, "release")),
            (KubernetesBackend, (starting, "decide")),
        ):
            _wrap(backend, "start", before=self._at("start_committed"), after=self._at("start_made"))
            _wrap(*last_step, before=self._at("start_half_made"))
            _wrap(backend, "stop", before=self._at("notice_committed"), after=self._at("notice_given"))
            _wrap(backend, "clean_up", before=self._at("end_committed"))
        _wrap(Api, "swap", before=self._at("go_decided"), after=self._at("go_half_given"))
        _wrap(settling, "end_run", after=self._at("end_stored"))
        _wrap(lease.Lease, "release", before=lambda *_: sys.settrace(None))

    def _planned(self, pool, decisions, now):
        self._pass(decisions, "planned")
        point = self._order().get("point")
        if isinstance(point, int) and (decisions.starts or decisions.preemptions):
            sys.settrace(lambda frame, *_: self._count_line(frame, until=point))

    def _stored(self, pool, decisions, now):
        self._pass(decisions, "stored")

    def _pass(self, decisions, step):
        if decisions.starts:
            self._reach(f"start_{step}")
        if decisions.preemptions:
            self._reach(f"notice_{step}")

    def _count_line(self, frame, *, until):
        """A number for a point means that many of the portal's own lines after a decision."""
        if not frame.f_globals.get("__name__", "").startswith(("scheduling.", "budgets.")):
            return None
        self._lines_passed += 1
        if self._lines_passed >= until:
            self._lines_passed = 0
            self._reach(until)
        return lambda frame, *_: self._count_line(frame, until=until)

    def _at(self, point):
        return lambda *_: self._reach(point)

    def _reach(self, point):
        order = self._order()
        if order.get("point") == point:
            with suppress(FileNotFoundError):  # the other dispatcher was quicker
                self._armed.rename(self._tripped.with_suffix(f".{os.getpid()}"))
                os.kill(os.getpid(), order["signal"])

    def _order(self):
        try:
            return json.loads(self._armed.read_text())
        except FileNotFoundError:
            return {}


def _wrap(owner, name, *, before=lambda *_: None, after=lambda *_: None):
    function = getattr(owner, name)

    @wraps(function)
    def wrapped(*arguments, **options):
        before(*arguments)
        result = function(*arguments, **options)
        after(*arguments)
        return result

    setattr(owner, name, wrapped)
