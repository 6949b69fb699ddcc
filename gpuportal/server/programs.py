"""The portal's four programs, as arguments for Python. `up` runs them all, and `serve` one."""

from pathlib import Path

# The worker is root on purpose in isolated mode.
QUIET_ABOUT_ROOT = "ignore:You're running the worker with superuser privileges"
# On a busy machine the dispatcher comes first, since GPUs stand idle while it waits.
WEB_NICENESS, WORKER_NICENESS = 5, 10


def web(bind: str, *options: str) -> list[str]:
    config = "python:gpuportal.server.gunicorn_config"
    return ["-m", "gunicorn", "--config", config, "--bind", bind, *options, "gpuportal.wsgi"]


def dispatcher() -> list[str]:
    return _worker("dispatch", threads=4)


def worker() -> list[str]:
    """A process of its own, so that no forecast or slow mail server holds up the dispatcher."""
    return _worker("forecast", "default", threads=5)


def beat(data_dir: Path) -> list[str]:
    return _celery(
        "beat", "--scheduler", "gpuportal.server.beat:Scheduler", "--schedule", str(data_dir / "beat")
    )


def _celery(*arguments: str) -> list[str]:
    return ["-W", QUIET_ABOUT_ROOT, "-m", "celery", "--quiet", "--app", "gpuportal.celery", *arguments]


def _worker(*queues: str, threads: int) -> list[str]:
    return _celery(
        "worker",
        f"--queues={','.join(queues)}",
        f"--hostname={queues[0]}@%h",
        "--pool=threads",
        f"--concurrency={threads}",
        "--without-mingle",
        "--without-gossip",
        "--without-heartbeat",
    )
