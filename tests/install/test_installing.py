"""The product outside its checkout: from a wheel, from git and as Compose runs it."""

import json
import os
import re
import ssl
from contextlib import ExitStack

import httpx2
import pytest

from gpuportal import __version__
from tests.install.conftest import (
    bare_environment,
    needs,
    run,
    running,
    wait_until_healthy,
)
from tests.portal_process import kill_runs
from tests.waiting import free_port, wait_for

pytestmark = pytest.mark.install

# All of the product's own tables, as docs/guides/install.md has it.
APPS = ["core", "budgets", "scheduling", "metrics"]
PASSWORD = "correct horse"


def post_form(client, path, fields):
    token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', client.get(path).text)[1]
    origin = str(client.base_url).rstrip("/")
    return client.post(path, data=fields | {"csrfmiddlewaretoken": token}, headers={"Origin": origin})


def try_the_demo(venv, data_dir):
    port, variables = free_port(), bare_environment() | {"GPUPORTAL_DATA_DIR": str(data_dir)}
    client = httpx2.Client(
        base_url=f"http://127.0.0.1:{port}", trust_env=False, follow_redirects=True, timeout=30
    )
    try:
        with running(venv / "bin/gpuportal", "up", "--demo", "--port", port, env=variables, cwd="/"):
            wait_until_healthy(client)
            page = client.get("/sign-in/").text
            token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', page)[1]
            client.post(re.search(r"/sign-in/demo/\w+/", page)[0], data={"csrfmiddlewaretoken": token})
            files = re.findall(
                r'"(/static/[^"]+)"', client.get("/reports/").text + client.get("/api/v1/").text
            )
            assert len(files) > 6
            assert [path for path in files if client.get(path).status_code != 200] == []
            wait_for(lambda: any(log.stat().st_size for log in data_dir.glob("demo/local/runs/*/log*/*")), 60)
    finally:
        kill_runs(data_dir / "demo" / "local")


def test_the_demo_runs_from_a_wheel_and_its_backup_restores_into_postgresql(venv, scratch, database_url):
    try_the_demo(venv, scratch / "wheel")

    def manage(*arguments, **variables):
        variables = bare_environment() | {"GPUPORTAL_DATA_DIR": str(scratch / "wheel" / "demo")} | variables
        return run(venv / "bin/gpuportal", "manage", *arguments, env=variables, cwd=scratch)

    def rows(**variables):
        return sorted(
            json.loads(manage("dumpdata", *APPS, **variables)), key=lambda row: (row["model"], row["pk"])
        )

    manage("dumpdata", *APPS, "--format", "jsonl", "--output", "backup.jsonl.gz")
    before = rows()
    assert len({row["model"] for row in before}) > 25
    for target in (database_url, f"sqlite:///{scratch}/restored.sqlite3"):
        manage("migrate", DATABASE_URL=target)
        manage("loaddata", "backup.jsonl.gz", DATABASE_URL=target)
        assert rows(DATABASE_URL=target) == before
        # New rows must get new ids.
        manage("machine_token", "after", "--scope", "metrics", DATABASE_URL=target)


def test_the_demo_runs_when_installed_from_a_git_url(venv, scratch, clone):
    run(venv / "bin/pip", "uninstall", "--yes", "gpuportal")
    run(venv / "bin/pip", "install", f"git+file://{clone}", env=bare_environment())
    assert run(venv / "bin/gpuportal", "--version") == f"gpuportal {__version__}\n"
    try_the_demo(venv, scratch / "git")


def test_the_commands_of_the_compose_file_serve_behind_the_tls_proxy(venv, scratch, clone, database_url):
    compose = needs("docker-compose", "micromamba install docker-compose")
    web_port, tls_port = free_port(), free_port()
    url = f"https://localhost:{tls_port}"
    (clone / "deploy/.env").write_text(f"POSTGRES_PASSWORD=unused\nGPUPORTAL_URL={url}\n")
    services = json.loads(run(compose, "config", "--format", "json", cwd=clone / "deploy"))["services"]
    # Where the containers would have names and a volume, this machine has its own.
    here = {"DATABASE_URL": database_url, "REDIS_URL": os.environ["REDIS_URL"]}
    variables = bare_environment() | services["web"]["environment"] | here
    variables["GPUPORTAL_DATA_DIR"] = str(scratch / "compose")

    def command(name):
        words = [word.replace("0.0.0.0:8000", f"127.0.0.1:{web_port}") for word in services[name]["command"]]
        return [venv / "bin/gpuportal", *words]

    run(*command("migrate"), env=variables)
    with ExitStack() as processes:
        for name in services.keys() - {"migrate", "postgres", "redis"}:
            processes.enter_context(running(*command(name), env=variables, cwd="/"))
        processes.enter_context(tls_proxy(scratch / "proxy", clone, tls_port, web_port))
        trust = ssl.create_default_context(cafile=scratch / "proxy/portal.pem")
        client = httpx2.Client(base_url=url, verify=trust, trust_env=False, follow_redirects=True, timeout=30)
        wait_until_healthy(client)

        link = run(venv / "bin/gpuportal", "manage", "welcome", env=variables).split()[-1]
        home = post_form(client, link, {"username": "ada", "password": PASSWORD})
        assert ("Sign out" in home.text, "max-age" in home.headers["Strict-Transport-Security"]) == (
            True,
            True,
        )
        assert all(cookie.secure for cookie in client.cookies.jar)
        assert httpx2.get(f"http://127.0.0.1:{web_port}/", trust_env=False).headers["Location"] == f"{url}/"

        assert "ok       broker: Redis answers." in run(venv / "bin/gpuportal", "doctor", env=variables)
        checked = run(venv / "bin/gpuportal", "manage", "check", "--deploy", env=variables)
        assert "no issues (2 silenced)" in checked  # HSTS for subdomains, and its preload list


def tls_proxy(folder, clone, port, web_port):
    folder.mkdir()
    run(
        *("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=localhost"),
        *("-addext", "subjectAltName=DNS:localhost", "-keyout", "portal.key", "-out", "portal.pem"),
        cwd=folder,
    )
    server = re.sub(r"/etc/ssl/\w+", str(folder), (clone / "deploy/nginx.conf").read_text())
    server = server.replace("listen 443", f"listen 127.0.0.1:{port}").replace(":8000", f":{web_port}")
    (folder / "nginx.conf").write_text(
        f"daemon off; pid pid; events {{}} http {{ access_log off;\n{server}\n}}"
    )
    return running(
        needs("nginx", "apt-get install nginx-light"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"
    )
