"""Two whole portals on one PostgreSQL. Either is killed or frozen, and the other carries on."""

import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import psycopg
import pytest

from tests.faults.servers import PostgreSQL, Redis
from tests.live_lab import LabApi, LiveLab
from tests.portal_process import ROOT, PortalProcess
from tests.waiting import wait_for

pytestmark = pytest.mark.faults
PATIENCE_S = 120


class Pair:
    def __init__(self, folder, cleanup, *, shares_redis):
        self.folder, self.postgresql = folder, PostgreSQL(folder / "postgresql")
        redis = Redis(folder)
        for server in (self.postgresql, redis) if shares_redis else (self.postgresql,):
            server.start()
            cleanup.callback(server.crash)
        environment = {
            "DJANGO_SETTINGS_MODULE": "tests.faults.pair_settings",
            "FAULTS_FOLDER": str(folder),
            "DATABASE_URL": self.postgresql.url,
            "REDIS_URL": redis.url if shares_redis else "",
            "GPUPORTAL_SECRET_KEY": "the same for both, and long enough to be taken for a real one",
        }
        # They share the local backend's folder, as two real portals share a Slurm.
        (folder / "local").mkdir()
        self.portals = []
        for name in ("one", "two"):
            (folder / name).mkdir()
            (folder / name / "local").symlink_to(folder / "local")
            portal = PortalProcess(environment=environment, data_dir=folder / name, started=False)
            self.portals.append(cleanup.enter_context(portal))
        # Together, on an empty database, so that both want to migrate it.
        with ThreadPoolExecutor() as threads:
            list(threads.map(PortalProcess.start, self.portals))
        self._lab = LiveLab(self.portals[0], "local", {"virtual_nodes": 1, "virtual_gpus": 2})

    def api_of(self, portal):
        return LabApi(portal, self._lab._tokens)

    def leader_and_other(self):
        with psycopg.connect(self.postgresql.url) as database:
            query = "SELECT beat FROM core_beatturn WHERE task = 'scheduling.dispatch_all'"
            (beat,) = database.execute(query).fetchone()
        return sorted(self.portals, key=lambda portal: not beat.endswith(str(portal.data_dir)))

    def ticks(self):
        """For each run of a periodic task, the beat that asked for it."""
        path = self.folder / "ticks"
        return path.read_text().splitlines() if path.exists() else []

    def check_that_it_carries_on(self, portal):
        api, before = self.api_of(portal), len(self.ticks())
        # The second waits for the first, and so for a cycle that only a beat asks for.
        jobs = [api.submit("alice", command="sleep 1", gpus=2) for _ in range(2)]
        wait_for(lambda: all(api.state(job) == "finished" or time.sleep(0.5) for job in jobs), PATIENCE_S)
        assert [len(api.runs(job)) for job in jobs] == [1, 1]
        wait_for(lambda: len(self.ticks()) > before + 1, PATIENCE_S)
        assert not api.post("director", "pools/h100/verify/")["differences"]


def pytest_generate_tests(metafunc):
    if "pair" in metafunc.fixturenames:
        brokers = ["one Redis"] if metafunc.config.getoption("short") else ["one Redis", "a broker each"]
        metafunc.parametrize("pair", brokers, indirect=True, scope="module")


@pytest.fixture(scope="module")
def pair(request):
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="gpuportal-faults-")))
        folder.chmod(0o755)
        yield Pair(folder, cleanup, shares_redis=request.param == "one Redis")


@contextmanager
def frozen(portal):
    whole = psutil.Process(portal.process.pid)
    processes = [whole, *whole.children(recursive=True)]

    def send(signal_number):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(signal_number)

    send(signal.SIGSTOP)
    try:
        yield send
    finally:
        send(signal.SIGCONT)


def test_periodic_work_follows_one_beat(pair):
    before = len(pair.ticks())

    wait_for(lambda: len(pair.ticks()) >= before + 6, PATIENCE_S)

    # Unchecked, the two would alternate. A busy machine can make one miss a turn.
    assert max(Counter(pair.ticks()[before : before + 6]).values()) >= 4


def test_the_other_carries_on_while_one_is_frozen_and_after_it_thaws(pair):
    leader, other = pair.leader_and_other()

    with frozen(leader):
        pair.check_that_it_carries_on(other)
        assert pair.leader_and_other()[0] is other
    pair.check_that_it_carries_on(leader)


def test_the_other_carries_on_when_one_is_killed(pair):
    leader, other = pair.leader_and_other()

    with frozen(leader) as send:
        send(signal.SIGKILL)

    pair.check_that_it_carries_on(other)


def test_a_part_that_freezes_in_any_transaction_loses_its_locks(pair):
    script = (
        "import time; from django.db import connection, transaction\n"
        "from gpuportal.server import stale_locks\n"
        "stale_locks.LONGEST_S = 1; stale_locks.limit_stale_locks(); connection.close()\n"
        "with transaction.atomic():\n"
        "    connection.cursor().execute('LOCK core_delivery'); print('locked', flush=True); time.sleep(600)"
    )
    command = [sys.executable, ROOT / "manage.py", "shell", "--verbosity=0", "--command", script]
    with subprocess.Popen(command, env=pair.portals[0].environment, stdout=subprocess.PIPE) as part:
        try:
            assert part.stdout.readline() == b"locked\n"
            with psycopg.connect(pair.postgresql.url, options="-c lock_timeout=50s") as database:
                database.execute("LOCK core_delivery")
            assert part.poll() is None
        finally:
            part.kill()
