"""Celery tasks that measure and simulate."""

from gpuportal.celery import app

from . import idleness, what_if


@app.task(name="metrics.sample")
def sample() -> None:
    idleness.sample_this_machine()


@app.task(name="metrics.what_if")
def simulate_what_if(what_if_id: int) -> None:
    what_if.simulate(what_if_id)
