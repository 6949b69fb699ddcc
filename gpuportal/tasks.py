"""Celery tasks of the site itself."""

from django.conf import settings

from .celery import app
from .demo.samples import post_made_up_samples
from .demo.traffic import submit_regulars


@app.task(name="demo.keep_busy")
def keep_demo_busy() -> None:
    if settings.DEMO:
        submit_regulars()


@app.task(name="demo.sample")
def sample_demo() -> None:
    if settings.DEMO:
        post_made_up_samples()
