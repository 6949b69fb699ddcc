import os
import pwd
import socket

import pytest
from django.core.management import CommandError
from django.db import connection

from gpuportal.server import isolation
from gpuportal.server.installation import Installation
from gpuportal.server.locks import listen_on
from gpuportal.server.starting_unit import StartingUnit

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="Only root can act as another Unix user.")


def test_the_demo_has_its_own_folder_and_cannot_reach_a_real_database(tmp_path, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "postgres:///real")
    monkeypatch.setenv("REDIS_URL", "redis://127.0.0.1/real")
    demo = Installation.demo_inside(tmp_path)

    for child in [
        demo.python("-m", "django"),
        *demo.parts(listener_fd=3, url="http://127.0.0.1:8000").values(),
    ]:
        assert child.environment["GPUPORTAL_DATA_DIR"] == str(tmp_path / "demo")
        assert child.environment["GPUPORTAL_DEMO"] == "1"
        assert not {"DATABASE_URL", "REDIS_URL"} & set(child.environment)


def test_a_taken_port_is_refused():
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        with pytest.raises(CommandError, match=f"Port {port} is already in use"):
            listen_on(port)


def test_systemd_is_told_of_the_start_and_no_part_inherits_its_socket(tmp_path, monkeypatch):
    monkeypatch.setenv("NOTIFY_SOCKET", str(tmp_path / "notify"))
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as systemd:
        systemd.bind(os.environ["NOTIFY_SOCKET"])
        StartingUnit().report_started()

        assert (systemd.recv(100), "NOTIFY_SOCKET" in os.environ) == (b"READY=1", False)


def test_isolated_mode_needs_root(monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)

    with pytest.raises(CommandError, match="GPUPORTAL_JOB_MODE=isolated needs root"):
        isolation.find_service_user("bin")


@pytest.mark.parametrize("name", ["", "no-such-account", "root", "nobody"])
def test_the_service_user_must_be_an_account_of_its_own(monkeypatch, name):
    monkeypatch.setattr(os, "geteuid", lambda: 0)

    with pytest.raises(CommandError, match="GPUPORTAL_SERVICE_USER"):
        isolation.find_service_user(name)


@needs_root
def test_a_service_user_who_cannot_reach_the_portal_is_reported(tmp_path):
    tmp_path.chmod(0o700)
    user = pwd.getpwnam("bin")

    with pytest.raises(CommandError, match=r"GPUPORTAL_SERVICE_USER \(bin\) must be able to reach"):
        isolation.check_reach(Installation(tmp_path / "data", os.environ, user), user)


@needs_root
def test_the_service_user_is_given_the_data_but_no_run_and_no_links_target(tmp_path):
    data_dir, outside = tmp_path / "data", tmp_path / "outside"
    (data_dir / "local/runs").mkdir(parents=True)
    (data_dir / "queue").mkdir()
    (data_dir / "secret_key").touch()
    outside.touch()
    (data_dir / "queue/link").symlink_to(outside)

    isolation.hand_over_data_folder(data_dir, pwd.getpwnam("bin"))

    assert {(data_dir / name).owner() for name in ("", "queue", "secret_key")} == {"bin"}
    assert {path.owner() for path in (data_dir / "local/runs", outside)} == {"root"}
    assert data_dir.stat().st_mode & 0o777 == 0o700


@needs_root
def test_somebody_elses_folder_is_not_given_away(tmp_path):
    (tmp_path / "thesis.tex").touch()

    with pytest.raises(CommandError, match="not the portal's"):
        isolation.hand_over_data_folder(tmp_path, pwd.getpwnam("bin"))
    assert tmp_path.owner() == "root"


@pytest.mark.skipif(connection.vendor != "sqlite", reason="PostgreSQL is set up by its administrator.")
def test_a_commit_to_sqlite_is_on_disk_before_it_is_answered(db):
    with connection.cursor() as cursor:
        assert cursor.execute("PRAGMA synchronous").fetchone() == (2,)  # FULL
