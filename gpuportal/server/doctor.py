"""Looking at each thing that the portal depends on. It changes nothing."""

import os
from collections.abc import Callable, Iterator
from datetime import timedelta
from difflib import get_close_matches
from functools import partial
from pathlib import Path

from django.conf import settings
from django.core import checks, mail
from django.db import DatabaseError, connection, transaction
from django.db.migrations.executor import MigrationExecutor

from gpuportal import environment, oidc
from gpuportal.celery import app
from gpuportal.core import clock, disk
from gpuportal.core.models import Delivery
from scheduling.associations import comparison
from scheduling.associations.installations import installation_of, slurm_clusters
from scheduling.associations.overlap import overlaps
from scheduling.backends.protocol import Finding, Severity
from scheduling.connections import backend_of
from scheduling.models import Cluster
from scheduling.monitoring import health

Findings = Iterator[Finding]

# Those of the command line and the collector.
OTHER_VARIABLES = {"GPUPORTAL_TOKEN", "GPUPORTAL_COLLECT_TOKEN"}
LATE = timedelta(minutes=5)


def examine(*, mail_to: str = "") -> Iterator[tuple[str, Finding]]:
    """Each finding with its subject."""
    yield from _look("settings", _settings)
    database = list(_look("database", _database, "Check DATABASE_URL, and that the server runs."))
    yield from database
    yield from _look("broker", _broker, "Check REDIS_URL, and that the server runs.")
    yield from _look("mail", lambda: _mail(mail_to), "Check EMAIL_URL.")
    yield from _look("sign-in", _provider, "Check GPUPORTAL_OIDC_ISSUER.")
    if any(finding.severity == Severity.PROBLEM for _, finding in database):
        yield (
            "dispatcher",
            Finding(Severity.WARNING, "Without the database, it and the clusters are not checked."),
        )
        return
    yield from _look("dispatcher", _dispatcher)
    yield from _look("messages", _deliveries)
    for cluster in Cluster.objects.order_by("name"):
        yield from _look(f"cluster {cluster}", partial(_cluster, cluster))
    for clusters in slurm_clusters().values():
        yield from _look(
            f"accounts of {clusters[0]}", partial(comparison.findings, installation_of(clusters))
        )


def _look(subject: str, check: Callable[[], Findings], advice: str = "") -> Iterator[tuple[str, Finding]]:
    try:
        for finding in check():
            yield subject, finding
    # Each library has errors of its own, and any of them is what the operator came to learn.
    except Exception as error:
        cause = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        yield subject, Finding(Severity.PROBLEM, f"{cause}. {advice}".strip())


def _settings() -> Findings:
    yield Finding(Severity.OK, f"{settings.PORTAL_URL}, with its data in {settings.DATA_DIR}.")
    for name in sorted(os.environ.keys() - environment.names_read - OTHER_VARIABLES):
        if name.startswith("GPUPORTAL_"):
            guesses = get_close_matches(name, environment.names_read, n=1, cutoff=0.85)
            guess = "".join(f" Did you mean {each}?" for each in guesses)
            yield Finding(Severity.WARNING, f"{name} is not a setting.{guess}")
    for message in checks.run_checks(include_deployment_checks=True, tags=["security"]):
        if not message.is_silenced():
            yield Finding(Severity.WARNING, f"{message.id}: {message.msg}")


def _database() -> Findings:
    if connection.vendor == "sqlite" and not Path(connection.settings_dict["NAME"]).exists():
        yield Finding(Severity.PROBLEM, "There is none in the data folder. Check GPUPORTAL_DATA_DIR.")
        return
    if (room := disk.room()) and room.is_full:
        yield Finding(Severity.PROBLEM, f"{disk.IS_FULL}: {room}. Make room on it.")
        return
    executor = MigrationExecutor(connection)
    if _has_no_room():
        yield Finding(Severity.PROBLEM, f"{disk.IS_FULL}. Make room on its server.")
    elif executor.migration_plan(executor.loader.graph.leaf_nodes()):
        yield Finding(
            Severity.PROBLEM, f"Its tables are not up to date. Run `{settings.MANAGE_COMMAND} migrate`."
        )
    else:
        yield Finding(Severity.OK, f"{connection.display_name}, and up to date.")
        yield _room(room)


def _has_no_room() -> bool:
    """A server's disk may be out of sight, so it is asked to store a few megabytes and take them back."""
    if connection.vendor != "postgresql":
        return False
    try:
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("CREATE TEMPORARY TABLE doctor AS SELECT generate_series(1, 100000)")
            transaction.set_rollback(True)
    except DatabaseError as error:
        return disk.is_cause_of(error)
    return False


def _room(room: disk.DiskSpace | None) -> Finding:
    if room is None:
        return Finding(
            Severity.WARNING,
            "Its disk cannot be seen from here, so nobody is warned before it is full. "
            "Set GPUPORTAL_DATABASE_DISK to a folder on it, or watch it on its own server.",
        )
    if room.free < room.low_mark:
        return Finding(Severity.WARNING, f"Its disk is low: {room}.")
    return Finding(Severity.OK, f"{room}.")


def _broker() -> Findings:
    with app.connection_for_write(connect_timeout=5) as broker:
        broker.ensure_connection(max_retries=0)
    yield Finding(Severity.OK, "Redis answers." if settings.REDIS_URL else "A queue in the data folder.")


def _mail(recipient: str) -> Findings:
    if not settings.SENDS_MAIL:
        yield Finding(Severity.PROBLEM if recipient else Severity.WARNING, "None is sent. Set EMAIL_URL.")
    elif recipient:
        mail.send_mail("[GPU Portal] A test", f"Mail from {settings.PORTAL_URL} works.", None, [recipient])
        yield Finding(Severity.OK, f"The server took a test for {recipient}.")
    else:
        with mail.get_connection():
            yield Finding(Severity.OK, "The server answers. --mail-to ADDRESS sends a test.")


def _provider() -> Findings:
    if settings.OIDC_ISSUER:
        oidc.provider().fetch_jwk_set()
        yield Finding(
            Severity.OK, f"The provider answers. It must allow the redirect to {oidc.redirect_url()}"
        )


def _dispatcher() -> Findings:
    problems = health.stalls()
    for problem in problems:
        yield Finding(
            Severity.PROBLEM, f"{problem} Start the portal, or see the logs of dispatcher and beat."
        )
    if not problems:
        yield Finding(Severity.OK, "It has lately planned every pool.")


def _deliveries() -> Findings:
    if Delivery.objects.filter(due_at__lt=clock.now() - LATE).exists():
        yield Finding(Severity.PROBLEM, "Some are overdue, so the worker seems not to run. See its log.")
    if failed := Delivery.objects.filter(due_at__isnull=False).exclude(error="").order_by("id").last():
        yield Finding(Severity.WARNING, f"One did not get through: {failed.error}")


def _cluster(cluster: Cluster) -> Findings:
    yield from backend_of(cluster).check(governed=cluster.is_governed)
    yield from overlaps(cluster)
