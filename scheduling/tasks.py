"""Celery tasks. Each can be lost, repeated or run twice at once without harm."""

from celery.signals import celeryd_after_setup
from django.conf import settings

from budgets.models import Pool
from gpuportal.celery import app
from gpuportal.core.background import for_each

from .code_versions.retention import remove_old_code
from .dispatcher import dispatch
from .forecasts import estimates
from .jobs import running_out
from .models import Job
from .monitoring import health, stalls, watchdog
from .retention import expiry, tidying
from .services import associations, reconciliation
from .several_pools.locks import pools_of


@app.task(name="scheduling.dispatch_all")
def dispatch_all() -> None:
    health.beat()
    pool_ids = list(Pool.objects.values_list("id", flat=True))
    # A message costs more than a resting pool's cycle, so only the other pools are sent to other threads.
    for pool_id in pool_ids[1:]:
        dispatch_pool.apply_async((pool_id,), expires=2 * settings.DISPATCH_EVERY_S)
    for pool_id in pool_ids[:1]:
        dispatch(pool_id)


@app.task(name="scheduling.dispatch_pool")
def dispatch_pool(pool_id: int) -> None:
    dispatch(pool_id)


@app.task(name="scheduling.forecast_all")
def forecast_all() -> None:
    estimates.forget_old_estimates()
    with_a_queue = pools_of(Job.objects.filter(Job.not_blocked(), state=Job.State.WAITING))
    for_each(Pool.objects.filter(pk__in=with_a_queue), estimates.forecast_queue)


@app.task(name="scheduling.forecast_estimate")
def forecast_estimate(estimate_id: int) -> None:
    estimates.answer(estimate_id)


@app.task(name="scheduling.look_for_stalled_logs")
def look_for_stalled_logs() -> None:
    stalls.look_for_stalled_logs()


@app.task(name="scheduling.warn_of_running_out")
def warn_of_running_out() -> None:
    for_each(Pool.objects.all(), running_out.warn_of_running_out)


@app.task(name="scheduling.verify_books")
def verify_books() -> None:
    reconciliation.verify_once_a_day()


@celeryd_after_setup.connect
def start_watchdog(**_: object) -> None:
    if settings.CELERY_TASK_DEFAULT_QUEUE in app.amqp.queues.consume_from:
        watchdog.start()


@app.task(name="scheduling.tidy_files")
def tidy_files() -> None:
    tidying.tidy_files()


@app.task(name="scheduling.apply_retention")
def apply_retention() -> None:
    expiry.erase_old_variables()
    expiry.warn_of_deletions()
    remove_old_code()


@app.task(name="scheduling.keep_accounts_in_step")
def keep_accounts_in_step() -> None:
    associations.keep_in_step()
