"""Celery tasks. Each can be lost, repeated or run twice at once without harm."""

from django.conf import settings

from budgets.models import Pool
from gpuportal.celery import app
from gpuportal.core.background import for_each

from . import estimates, health, stalls
from .dispatcher import dispatch
from .models import Job
from .services import books


@app.task(name="scheduling.dispatch_all")
def dispatch_all() -> None:
    health.beat()
    for pool_id in Pool.objects.values_list("id", flat=True):
        dispatch_pool.apply_async((pool_id,), expires=2 * settings.DISPATCH_EVERY_S)


@app.task(name="scheduling.dispatch_pool")
def dispatch_pool(pool_id: int) -> None:
    dispatch(pool_id)


@app.task(name="scheduling.forecast_all")
def forecast_all() -> None:
    estimates.forget_old_estimates()
    with_a_queue = Job.objects.filter(state=Job.State.WAITING).values("pool")
    for_each(Pool.objects.filter(pk__in=with_a_queue), estimates.forecast_queue)


@app.task(name="scheduling.forecast_estimate")
def forecast_estimate(estimate_id: int) -> None:
    estimates.answer(estimate_id)


@app.task(name="scheduling.look_for_stalled_logs")
def look_for_stalled_logs() -> None:
    stalls.look_for_stalled_logs()


@app.task(name="scheduling.verify_books")
def verify_books() -> None:
    books.verify_once_a_day()
