"""Drives a backend as the dispatcher would, in fewer words."""

import math
import time
from datetime import UTC, datetime

from scheduling.backends.protocol import Launch, Notice, Rank, RunRef, RunState
from tests.waiting import wait_for

# Stays until it is stopped, but not for ever if a test run is itself killed.
STAY = "sleep 300"
AWAIT_NOTICE = 'until [ -e "$GPUPORTAL_NOTICE_FILE" ]; do sleep 0.05; done'


class Harness:
    wait_for = staticmethod(wait_for)

    def __init__(self, backend, unix_account="", key_prefix="", **usual):
        self.backend = backend
        self.unix_account = unix_account
        # For an engine that still remembers the runs of earlier tests.
        self.key_prefix = key_prefix
        # Further arguments of every launch, such as an image.
        self.usual = usual
        self.refs = {}

    def ref(self, key="run-1", **changes):
        """The first call for a key fixes what is stored of that run."""
        usual = {"job_key": "job-1", "unix_account": self.unix_account, "ranks": 1}
        return self.refs.setdefault(
            key, RunRef(self.key_prefix + key, decided_at=datetime.now(UTC), **usual | changes)
        )

    def ranks(self, nodes=1, gpus=1):
        reports = [node for node in self.backend.observe([]).nodes if node.gpus][:nodes]
        return [
            Rank(
                node.name,
                [gpu.uuid for gpu in node.gpus[:gpus]],
                cpus=node.cpus // len(node.gpus) * gpus,
                memory_mb=node.memory_mb // len(node.gpus) * gpus,
                address=node.address or node.name,
            )
            for node in reports
        ]

    def launch(self, command, key="run-1", **changes):
        of_run = {name: changes.pop(name) for name in ("job_key", "unix_account") if name in changes}
        usual = {"run_number": 1, "working_directory": "", "environment": {}, "ranks": self.ranks()}
        arguments = usual | self.usual | changes
        self.refs.pop(key, None)
        return Launch(self.ref(key, ranks=len(arguments["ranks"]), **of_run), command=command, **arguments)

    def start(self, command, key="run-1", **changes):
        self.backend.start(self.launch(command, key, **changes))

    def start_until_ready(self, command, key="run-1", **changes):
        """For a command that prints "ready" when it is."""
        self.start(command, key, **changes)
        self.wait_for_log("ready", key)

    def run(self, command, key="run-1", **changes):
        self.start(command, key, **changes)
        return self.wait_for_end(key)

    def output_of(self, command, key="run-1", **changes):
        report = self.run(command, key, **changes)
        assert (report.state, report.exit_code) == (RunState.EXITED, 0), (report, self.log(key))
        return self.log(key)

    def stop(self, key="run-1", *, signal="SIGTERM", grace_s=200, **more):
        kill_at = datetime.fromtimestamp(math.ceil(time.time() + grace_s), UTC)
        self.backend.stop(Notice(self.ref(key), signal, kill_at, **more))
        return kill_at

    def report(self, key="run-1"):
        return self.backend.observe([self.ref(key)]).runs.get(self.ref(key).key)

    def log(self, key="run-1", rank=0):
        return self.backend.read_log(self.ref(key), rank=rank).text

    def tidy(self, call, *keys):
        """Ask until the backend is through with every run, and return their reports in order."""
        left, reports = [self.ref(key) for key in keys or ["run-1"]], {}
        more = {} if call == "remove_logs" else {"image": self.usual.get("image", "")}

        def is_through():
            reports.update(
                getattr(self.backend, call)([run for run in left if run.key not in reports], **more)
            )
            return len(reports) == len(left)

        self.wait_for(is_through)
        return [reports[run.key] for run in left]

    def logged_pids(self, key="run-1"):
        return [int(word) for word in self.log(key).split() if word.isdigit()]

    def wait_for_log(self, text, key="run-1", rank=0):
        self.wait_for(lambda: text in self.log(key, rank))

    def wait_for_end(self, key="run-1"):
        self.wait_for(lambda: self.report(key).state not in (RunState.STARTING, RunState.RUNNING))
        return self.report(key)
