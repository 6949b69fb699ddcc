"""Showing each engine that the portal is alive, and taking back what it was given while the portal was not.

It comes last in a cycle, resting or full. So a portal that cannot finish one is silent, whatever the cause.
"""

import logging
from collections.abc import Sequence
from datetime import datetime, timedelta

from django.db import transaction

from gpuportal.core import audit, clock
from scheduling.backends.fail_open import HasSwitch, Switch, SwitchReport, SwitchState
from scheduling.backends.protocol import BackendError
from scheduling.connections import backend_of
from scheduling.models import Cluster
from scheduling.monitoring import troubles
from scheduling.monitoring.alerts import alert

from .observing import ClusterReport

logger = logging.getLogger(__name__)

# Arming takes two renewals.
PATIENCE = timedelta(minutes=2)


def renew_switches(cluster_reports: Sequence[ClusterReport]) -> None:
    for cluster in (each.cluster for each in cluster_reports if each.observation):
        # One that has only ever been watched is left alone: its switch may be another portal's.
        if not (cluster.is_governed or cluster.fail_open):
            continue
        if isinstance(backend := backend_of(cluster), HasSwitch):
            _renew(cluster, backend.fail_open_switch())


def _renew(cluster: Cluster, switch: Switch) -> None:
    now, last = clock.now(), cluster.fail_open_checked_at
    if last and last <= now < last + switch.renew_every:
        return
    stored = Cluster.objects.filter(pk=cluster.pk)
    try:
        # Read again: a cluster that has just gone back to being watched must stay handed back.
        if stored.filter(governed_since=None).exists():
            switch.disarm()
            stored.update(fail_open="", fail_open_note="", fail_open_checked_at=None)
            troubles.end({_key(cluster): f"{cluster} is only watched now, and needs no fail-open."})
            return
        if fired_at := switch.fired_at():
            _take_back(cluster, switch, fired_at)
        report = switch.renew()
    except BackendError as error:
        logger.warning("Cannot renew the fail-open switch of %s: %s", cluster, error)
        report = SwitchReport(SwitchState.UNARMED, f"Fail-open could not be renewed. {error}")
    stored.update(fail_open=report.state, fail_open_note=report.text, fail_open_checked_at=now)
    _tell_if_unarmed(cluster, report)


def _take_back(cluster: Cluster, switch: Switch, fired_at: datetime) -> None:
    # Told first, since the engine then forgets that it happened. The key keeps a repeat quiet.
    text = (
        f"The portal was silent, so {cluster.kind.label} has scheduled {cluster} by itself since "
        f"{clock.format_moment(fired_at)}. The portal is taking it back, and charges what ran meanwhile."
    )
    with transaction.atomic():
        alert(text, link=cluster.get_absolute_url(), key=f"failed-open-{cluster.pk}-{fired_at:%s}")
    switch.take_back()
    audit.record("cluster.take_back", cluster, actor=None, failed_open_at=fired_at.isoformat())


def _tell_if_unarmed(cluster: Cluster, report: SwitchReport) -> None:
    if report.state == SwitchState.UNARMED:
        text = f"Fail-open is not armed in {cluster}, so its GPUs would idle if the portal went down."
        troubles.note(_key(cluster), text, link=cluster.get_absolute_url(), patience=PATIENCE)
    elif cluster.fail_open == SwitchState.UNARMED:
        troubles.end({_key(cluster): f"{cluster}: {report.text}"})


def _key(cluster: Cluster) -> str:
    return f"fail-open-{cluster.pk}"
