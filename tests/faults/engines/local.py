"""The local backend, with four virtual GPUs."""

from tests.faults.engines.engine import Engine


class LocalEngine(Engine):
    backend = "local"
    gpus = 4
    shares_the_clock = True

    def __init__(self, cleanup):
        self.options = {"virtual_nodes": 2, "virtual_gpus": 2}
