"""Celery tasks of the budget office."""

from gpuportal.celery import app

from .reminders import send_reminders
from .services import booking_requests
from .services.closing_months import close_due_months


@app.task(name="budgets.remind")
def remind() -> None:
    send_reminders()


@app.task(name="budgets.follow_booking_requests")
def follow_booking_requests() -> None:
    booking_requests.lapse_undecided()
    booking_requests.remind_of_starts()


@app.task(name="budgets.close_months")
def close_months() -> None:
    close_due_months()
