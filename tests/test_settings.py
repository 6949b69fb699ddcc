import json
import os
import re
import socket
import ssl
import subprocess
import sys

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.handlers import Sink
from django.core.management import call_command

from gpuportal import environment
from gpuportal.manual.reference import fill_in
from scheduling.monitoring import health
from tests.listeners import Mailbox, loopback_certificate
from tests.portal_process import ROOT


@pytest.fixture
def gpuportal(tmp_path):
    def run(*arguments, **variables):
        inherited = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}
        variables = inherited | {"GPUPORTAL_DATA_DIR": str(tmp_path)} | variables
        command = [sys.executable, "-m", "gpuportal", *arguments]
        return subprocess.run(command, env=variables, cwd=ROOT, capture_output=True, text=True, timeout=120)

    return run


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("GPUPORTAL_DATA_DIR", "/dev/null/data"),
        ("GPUPORTAL_JOB_MODE", "hunter2"),
        ("GPUPORTAL_DEBUG", "hunter2"),
        ("GPUPORTAL_TIME_ZONE", "Europe/hunter2"),
        ("GPUPORTAL_URL", "portal.example.org"),
        ("GPUPORTAL_URL", "https://example.org/portal"),
        ("GPUPORTAL_OIDC_CLIENT_SECRET", "hunter2"),
        ("GPUPORTAL_OIDC_SCOPES", "openid,email"),
        ("DATABASE_URL", "mysql://me:hunter2@127.0.0.1/portal"),
        ("DATABASE_URL", "postgres://me:hunter2@127.0.0.1"),
        ("REDIS_URL", "redis://:hunter2@127.0.0.1:port"),
        ("EMAIL_URL", "mail.example.org"),
    ],
)
def test_a_wrong_setting_stops_the_start_by_name_and_is_not_quoted(gpuportal, name, value):
    result = gpuportal("up", **{name: value})
    (message,) = result.stderr.splitlines()
    assert (result.returncode, name in message, "hunter2" in message) == (1, True, False)


def test_the_manuals_table_has_every_setting_and_no_other():
    listed = re.findall(r"^\| `([A-Z_]+)` \|", fill_in("{{ settings }}"), re.MULTILINE)
    assert sorted(listed) == sorted(environment.names_read)


@pytest.mark.parametrize(
    ("url", "is_clean"),
    [("", True), ("https://portal.example.org", True), ("http://portal.example.org", False)],
)
def test_the_deployment_check_is_clean_unless_plain_http_leaves_the_machine(gpuportal, url, is_clean):
    result = gpuportal("manage", "check", "--deploy", "--fail-level", "WARNING", GPUPORTAL_URL=url)
    assert (result.returncode == 0) == is_clean, result.stderr


@pytest.mark.parametrize(
    ("asked", "header"),
    [("", "max-age=31536000"), ("preload", "max-age=31536000; includeSubDomains; preload")],
)
def test_hsts_covers_only_the_portals_own_host_unless_asked(gpuportal, asked, header):
    script = "from django.test import Client\n"
    script += "answer = Client().get('/static/logo.svg', secure=True, HTTP_HOST='localhost')\n"
    script += "print(answer['Strict-Transport-Security'])"
    result = gpuportal(
        "manage", "shell", "-c", script, GPUPORTAL_URL="https://localhost", GPUPORTAL_HSTS=asked
    )
    assert result.stdout.splitlines()[-1:] == [header], result.stderr


def test_smtps_speaks_tls_at_once(gpuportal, tmp_path):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(trusted := loopback_certificate(tmp_path))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        host, port = probe.getsockname()
    server = Controller(box := Mailbox(), hostname=host, port=port, ssl_context=context)
    server.start()
    try:
        url = f"smtps://{host}:{port}"
        result = gpuportal("manage", "sendtestemail", "me@example.org", EMAIL_URL=url, SSL_CERT_FILE=trusted)
    finally:
        server.stop()
    assert [mail["To"] for mail in box.mails] == ["me@example.org"], result.stderr


def test_the_doctor_names_each_thing_that_is_wrong(gpuportal, closed_port):
    place = f"127.0.0.1:{closed_port}"
    result = gpuportal(
        "doctor",
        "--json",
        DATABASE_URL=f"postgres://me:hunter2@{place}/portal",
        REDIS_URL=f"redis://:hunter2@{place}/0",
        EMAIL_URL=f"smtp://me:hunter2@{place}",
        GPUPORTAL_OIDC_ISSUER=f"http://{place}",
        GPUPORTAL_OIDC_CLIENT_ID="portal",
        GPUPORTAL_OIDC_CLIENT_SECRET="hunter2",
        GPUPORTAL_TIMEZONE="UTC",
    )

    problems = [each["subject"] for each in json.loads(result.stdout) if each["severity"] == "problem"]
    assert (result.returncode, problems) == (1, ["database", "broker", "mail", "sign-in"])
    assert "Did you mean GPUPORTAL_TIME_ZONE?" in result.stdout
    assert "hunter2" not in result.stdout + result.stderr


def test_the_doctor_looks_at_the_dispatcher_the_clusters_and_mail(lab, settings, capsys):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        settings.EMAIL_HOST, settings.EMAIL_PORT = probe.getsockname()
    settings.SENDS_MAIL, settings.EMAIL_BACKEND = True, "django.core.mail.backends.smtp.EmailBackend"
    server = Controller(Sink(), hostname=settings.EMAIL_HOST, port=settings.EMAIL_PORT)
    server.start()
    try:
        health.beat()
        call_command("doctor", "--mail-to", "me@example.org")
        assert "ok       mail: The server took a test" in capsys.readouterr().out

        lab.sleep("1m")
        lab.cluster.is_down = True
        with pytest.raises(SystemExit):
            call_command("doctor")
    finally:
        server.stop()
    assert re.findall(r"^problem +(.*?):", capsys.readouterr().out, re.MULTILINE) == [
        "dispatcher",
        "cluster h100",
    ]
