"""When the dispatcher renews an engine's dead man's switch. tests/slurm has the switch itself."""

from datetime import timedelta

import pytest
from django.db import OperationalError

from gpuportal.core import clock
from gpuportal.core.models import AuditEvent, Notification
from scheduling.backends.fail_open import SwitchReport, SwitchState
from scheduling.backends.protocol import BackendError
from scheduling.dispatcher import cycle
from scheduling.models import Cluster, Dispatcher
from scheduling.services import clusters

ARMED = SwitchReport(SwitchState.ARMED, "Fail-open is armed.")
SLURM = {"partition": "gpu", "slurm_conf": "/etc/slurm/slurm.conf"}


class FakeSwitch:
    renew_every = timedelta(seconds=15)

    def __init__(self):
        self.calls, self.report, self.fired, self.refuses = [], ARMED, None, False

    def fired_at(self):
        return self.fired

    def take_back(self):
        if self.refuses:
            raise BackendError("Access denied")
        self.fired = None

    def renew(self):
        self.calls.append("renew")
        return self.report

    def disarm(self):
        self.calls.append("disarm")


@pytest.fixture
def switch(lab, cluster):
    switch = FakeSwitch()
    cluster.fail_open_switch = lambda: switch
    return switch


def alerts(lab):
    return list(Notification.objects.filter(recipient=lab.on_call).values_list("text", flat=True))


def test_a_resting_pool_renews_it_but_not_in_every_cycle(lab, switch, time_machine):
    lab.skipped_cycles.skip_for_real()
    for _ in range(20):
        lab.dispatch()
        time_machine.shift(2)

    assert Dispatcher.objects.get().rests_until
    assert switch.calls == ["renew"] * 3


def test_a_cycle_that_cannot_finish_is_silent(lab, switch, monkeypatch):
    def fail(*_):
        raise OperationalError

    monkeypatch.setattr(cycle, "settle_runs", fail)

    with pytest.raises(OperationalError):
        lab.full_cycle()
    assert switch.calls == []


def test_on_call_is_told_once_even_if_taking_back_needs_several_tries(lab, switch):
    switch.fired, switch.refuses = clock.now(), True
    lab.dispatch()
    lab.wait("20s")
    assert "Access denied" in Cluster.objects.get().fail_open_note

    switch.refuses = False
    lab.wait("20s")

    assert switch.fired is None
    assert ["The portal was silent" in text for text in alerts(lab)] == [True]
    assert AuditEvent.objects.filter(action="cluster.take_back").count() == 1


def test_one_that_stays_unarmed_is_shown_and_told_and_so_is_its_repair(lab, switch, browse, api):
    switch.report = SwitchReport(SwitchState.UNARMED, "Set ResvProlog.")
    for _ in range(5):
        lab.wait("1m")
    assert "Set ResvProlog." in browse(lab.bob).get("/clusters/h100/").text
    assert len(alerts(lab)) == 1

    switch.report = ARMED
    lab.wait("1m")

    assert api(lab.bob).get("/api/v1/clusters/h100/").json()["fail_open"] == "armed"
    assert len(alerts(lab)) == 2


def test_watching_disarms_it_once_and_then_leaves_it_alone(lab, switch):
    lab.dispatch()
    clusters.change_cluster(actor=lab.director, cluster=Cluster.objects.get(), governed=False)
    switch.fired = clock.now()

    for _ in range(3):
        lab.wait("1m")

    assert switch.calls == ["renew", "disarm"]
    assert switch.fired


@pytest.mark.parametrize(
    ("option", "error"),
    [({"when_silent": "no"}, "fail-open or fail-closed"), ({"silence_minutes": 0}, "from 1 to 1,440")],
)
def test_a_bad_option_is_named(lab, api, option, error):
    connection = {"backend": "slurm", "options": SLURM | option}

    response = api(lab.director).post("/api/v1/clusters/check-connection/", connection, format="json")

    assert response.status_code == 400
    assert error in response.text
