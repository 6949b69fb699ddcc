"""Drives the Kubernetes backend, on the stand-in's nodes or on real ones."""

from dataclasses import replace
from datetime import UTC, datetime

from tests.backends.harness import Harness

SAVES_ON_SIGTERM = (
    "trap 'echo half > \"$GPUPORTAL_CHECKPOINT_DIR/state\"; exit 0' TERM; echo ready; "
    "while [ $((steps += 1)) -lt 900 ]; do sleep 1; done"
)


class KubernetesHarness(Harness):
    def start_until_ready(self, command, key="run-1", **changes):
        """Each node starts its rank in its own time, and Kubernetes hears of it later still."""
        self.start(command, key, **changes)
        for rank in range(self.ref(key).ranks):
            self.wait_for_log("ready", key, rank)

    def wait_for_log(self, text, key="run-1", rank=0):
        """Only a look lets a run begin."""
        self.wait_for(lambda: self.report(key) and text in self.log(key, rank))

    def look(self, *keys):
        """As the dispatcher does, and so through the mirrors."""
        return self.backend.observe([self.ref(key) for key in keys], since=datetime.now(UTC))

    def report(self, key="run-1"):
        return self.look(key).runs.get(key)

    def reconfigure(self, **options):
        self.backend = replace(self.backend, **options)
