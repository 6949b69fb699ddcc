import os
import signal
import time
from argparse import ArgumentParser
from contextlib import suppress
from typing import Any, NoReturn

from django.conf import settings
from django.core.management import BaseCommand, CommandError

from gpuportal.server import isolation
from gpuportal.server.data_folder import USUAL_PORT, noting_port
from gpuportal.server.health import is_healthy, own_host_name
from gpuportal.server.installation import Installation
from gpuportal.server.locks import LOOPBACK, listen_on, lock_data_folder
from gpuportal.server.restarting import Restarter
from gpuportal.server.starting_unit import StartingUnit
from scheduling.backends.local import find_gpus
from scheduling.backends.protocol import BackendError

TICK_S = 0.25
SLOW_START_S = 60
# Until the portal has worked once, a part that keeps dying is set up wrongly and will not recover.
TRIES_AT_START = 3
COLLECTOR = "The collector that `up` runs"


class Command(BaseCommand):
    help = "Run the whole portal on this machine: web server, Celery workers, beat and the collector."
    requires_system_checks = []  # `prepare` runs them, with the settings that the parts will have

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--port", type=int, default=USUAL_PORT, help="on 127.0.0.1; 0 takes any free port"
        )
        parser.add_argument("--demo", action="store_true", help="run a made-up lab, with data of its own")

    def handle(self, *args: Any, port: int, demo: bool, **options: Any) -> None:
        _interrupt_on_stop_signals()
        unit = StartingUnit()
        installation = _choose_installation(demo=demo)
        with (
            suppress(KeyboardInterrupt),
            lock_data_folder(installation.data_dir),
            listen_on(port) as listener,
            noting_port(installation.data_dir, port := listener.getsockname()[1]),
        ):
            url = f"http://{LOOPBACK}:{port}"
            self._say(f"Starting GPU Portal, with its data in {installation.data_dir}")
            how_to_sign_in = self._prepare(installation, url, demo=demo)

            parts = installation.parts(listener.fileno(), url)
            if not demo and _has_gpus():
                token = _manage(installation, "machine_token", COLLECTOR, "--scope=collect", "--replace")
                parts["collector"] = installation.collector(url, host=own_host_name(), token=token)
            # From here on, a request waits for the web server and is not refused.
            unit.report_started()
            restarter = Restarter(parts, self._say)
            try:
                self.wait_until_healthy(restarter, port)
                self._say(f"\nGPU Portal is running at {url}\n\n{how_to_sign_in}\n\nPress Ctrl-C to stop.")
                _keep_running(restarter)
            finally:
                self._say("\nStopping. Running jobs carry on.")
                restarter.stop()

    def _prepare(self, installation: Installation, url: str, *, demo: bool) -> str:
        """Return how to sign in."""
        if user := installation.service_user:
            isolation.hand_over_data_folder(installation.data_dir, user)
            isolation.check_reach(installation, user)
        if demo:
            self._say("Setting up the demo's made-up lab")
        # Before any part starts: processes that open a new SQLite file together can fail.
        return _manage(installation, "prepare", "--url", installation.environment.get("GPUPORTAL_URL") or url)

    def wait_until_healthy(self, restarter: Restarter, port: int) -> None:
        complain_at = time.monotonic() + SLOW_START_S
        restarter.restart_dead_parts()
        while not is_healthy(port):
            for part in restarter.parts:
                if part.deaths >= TRIES_AT_START:
                    raise CommandError(f"The {part.name} does not start. Its errors are above.")
            if time.monotonic() > complain_at:
                self._say(f"Still starting. http://{LOOPBACK}:{port}/healthz does not answer 200 yet.")
                complain_at += SLOW_START_S
            time.sleep(TICK_S)
            restarter.restart_dead_parts()

    def _say(self, text: str) -> None:
        with suppress(OSError):  # the terminal may be gone
            self.stdout.write(text)
            self.stdout.flush()


def _choose_installation(*, demo: bool) -> Installation:
    if demo:
        return Installation.demo_inside(settings.DATA_DIR)
    if settings.JOB_MODE == "isolated":
        return Installation(settings.DATA_DIR, os.environ, isolation.find_service_user(settings.SERVICE_USER))
    return Installation(settings.DATA_DIR, os.environ)


def _has_gpus() -> bool:
    try:
        return bool(find_gpus())
    except BackendError:
        return True  # the driver may recover


def _manage(installation: Installation, command: str, *arguments: str) -> str:
    """Run a command as a child, since our own settings may be another data folder's, and we may be root."""
    result = installation.python("-m", "django", command, *arguments).run()
    if result.returncode:
        raise CommandError(f"`manage.py {command}` failed:\n{result.stdout}{result.stderr}".rstrip())
    return result.stdout.strip("\n")


def _keep_running(restarter: Restarter) -> NoReturn:
    while True:
        time.sleep(TICK_S)
        restarter.restart_dead_parts()


def _interrupt_on_stop_signals() -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
        signal.signal(signal.SIGHUP, signal.default_int_handler)
