"""Celery tasks of the budget office."""

from gpuportal.celery import app

from .reminders import send_reminders


@app.task(name="budgets.remind")
def remind() -> None:
    send_reminders()
