"""What is done to the portal. Each function returns once the fault is over."""

import errno
import os
import shutil
import signal
import sqlite3
import subprocess
from contextlib import closing, contextmanager, suppress
from functools import partial

import psutil
import pytest

from gpuportal.server.health import is_healthy
from tests.faults.researchers import SLICE_S
from tests.faults.rigging import LEASE_S, POINTS
from tests.waiting import is_running, wait_for

HOUR = 3600
# About as many of its own lines as a dispatcher runs from deciding on one start to letting go of its lease.
LINES_OF_A_CYCLE = 400


def kill_dispatcher(stage, *, at):
    pid = stage.trip(at, signal.SIGKILL)
    wait_for(lambda: not is_running(pid))


def kill_part(stage, *, name):
    wait_for(lambda: stage.portal.part(name)).kill()


def run_two_dispatchers(stage):
    with stage.second_dispatcher():
        stage.wait_for_a_turn()
        stage.wait_for_a_turn()


def freeze_one_of_two_dispatchers(stage, *, at):
    with stage.second_dispatcher() as second:
        pid = stage.trip(at, signal.SIGSTOP)
        frozen = psutil.Process(second.pid) if pid == second.pid else stage.portal.part("dispatch")
        assert frozen.pid == pid
        try:
            stage.let_pass(LEASE_S + 1)
            # PostgreSQL ends a frozen process's transaction. SQLite has nobody who could.
            if not (stage.is_embedded and _is_locked(stage)):
                stage.wait_for_a_turn()
        finally:
            frozen.resume()
        stage.wait_for_a_start()


def empty_broker(stage):
    if stage.is_embedded:
        shutil.rmtree(stage.disk / "queue", ignore_errors=True)
    else:
        stage.redis.empty()


def empty_cache(stage):
    """An embedded portal's cache is in the web server's memory."""
    shown = stage.queue_page.newest_job_shown()
    if stage.is_embedded:
        web = wait_for(lambda: stage.portal.part("web"))
        for worker in web.children():
            worker.kill()
    else:
        stage.redis.empty(pattern="*:cache:*")
    wait_for(lambda: is_healthy(stage.portal.port))
    stage.wait_for(lambda: stage.queue_page.newest_job_shown() > shown)


def take_broker_away(stage):
    if stage.is_embedded:
        queue = stage.disk / "queue"
        with _mounted_read_only(queue):
            stage.let_pass(SLICE_S)
    else:
        stage.redis.crash()
        stage.let_pass(SLICE_S)
        assert stage.queue_page.newest_job_shown()  # pages go on without their cache
        stage.redis.start()


def restart_database(stage):
    """SQLite is no server. The nearest thing is to keep everybody out for longer than they will wait."""
    if stage.is_embedded:
        with _sqlite(stage, timeout=60) as database:
            database.execute("BEGIN IMMEDIATE")
            stage.let_pass(SLICE_S + 1)
    else:
        stage.postgresql.crash()
        stage.let_pass(SLICE_S)
        stage.postgresql.start()


def fill_disk(stage):
    """Under the jobs' logs. Embedded, the database and the broker are on it too."""
    stage.wait_for_a_start()
    filler = stage.logs_disk / "filler"
    with filler.open("wb", buffering=0) as file:
        with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
            _write_for_ever(file)

        def take_what_was_freed():
            with suppress(OSError):
                _write_for_ever(file)

        stage.let_pass(2 * SLICE_S, meanwhile=take_what_was_freed)
    filler.unlink()


def step_clock(stage, *, by_s):
    stage.wait_for_a_start()
    stage.clock.step(by_s)
    stage.let_pass(SLICE_S)


def keep_portal_down(stage, *, signal_number):
    stage.portal.stop(signal_number)
    stage.let_pass(SLICE_S + 1)
    stage.portal.start()


def each_kind():
    """One of every fault."""
    return [
        *(partial(kill_dispatcher, at=point) for point in POINTS),
        partial(run_two_dispatchers),
        partial(freeze_one_of_two_dispatchers, at="start_stored"),
        partial(freeze_one_of_two_dispatchers, at="start_committed"),
        partial(empty_broker),
        partial(take_broker_away),
        partial(restart_database),
        partial(fill_disk),
        partial(step_clock, by_s=HOUR),
        partial(step_clock, by_s=-HOUR),
        partial(keep_portal_down, signal_number=signal.SIGKILL),
        partial(empty_cache),
    ]


def at_random(chance, count):
    def point():
        return chance.choice([chance.choice(POINTS), chance.randint(1, LINES_OF_A_CYCLE)])

    def one():
        kinds = [
            *(partial(kill_dispatcher, at=point()) for _ in range(5)),
            *(partial(freeze_one_of_two_dispatchers, at=point()) for _ in range(2)),
            *(partial(step_clock, by_s=sign * chance.choice([20, 300, HOUR])) for sign in (1, -1)),
            partial(kill_part, name=chance.choice(["web", "dispatch", "forecast", "beat"])),
            partial(keep_portal_down, signal_number=chance.choice([signal.SIGKILL, signal.SIGTERM])),
            *map(partial, [run_two_dispatchers, empty_broker, take_broker_away, restart_database, fill_disk]),
            partial(empty_cache),
        ]
        return chance.choice(kinds)

    return [one() for _ in range(count)]


def name_of(fault):
    return "-".join([fault.func.__name__, *map(str, fault.keywords.values())])


def _write_for_ever(file):
    while True:
        file.write(bytes(2**20))


def _sqlite(stage, *, timeout):
    return closing(sqlite3.connect(stage.disk / "portal.sqlite3", timeout=timeout, isolation_level=None))


def _is_locked(stage):
    with suppress(sqlite3.OperationalError), _sqlite(stage, timeout=1) as database:
        database.execute("BEGIN IMMEDIATE")
        return False
    return True


@contextmanager
def _mounted_read_only(folder):
    subprocess.run(["mount", "--types", "tmpfs", "--read-only", "tmpfs", folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)
