"""Gives a release's empty database two days of a lab's life, through that release's own services.

The pool h100 is on Slurm, which is made of records here and never answers afterwards. The pool `here` is
two virtual nodes of two GPUs, for real jobs. Prints a token for each of director, alice and bob.
"""

import json
import sys
import time
from datetime import timedelta
from functools import partial
from unittest.mock import patch

import time_machine
from django.core.management import call_command
from django.test import Client

from budgets.services import accounts, allocations, decisions, groups, moving, outcomes, requests
from gpuportal.core import clock, machine_tokens, notifications, people, tokens
from gpuportal.core.models import Delivery, SiteSettings
from metrics import tasks, what_if
from metrics.parking import exemptions
from metrics.pyramid import totals, weekly
from scheduling import estimates
from scheduling.backends.submissions import Intake
from scheduling.dispatcher import clock_steps
from scheduling.models import Node
from scheduling.services import clusters, faults, jobs, maintenance, nodes, pools, runs, sweeps
from tests.fake_cluster import FakeCluster, node, outside_work, submission
from tests.lab import HOUR, Lab, days
from tests.telemetry.conftest import Collector


def add_office(lab, password):
    people.change_person(actor=lab.director, person=lab.alice, full_name="Alice Ünal")
    for person in (lab.alice, lab.bob, lab.sam):
        people.change_person(actor=lab.director, person=person, unix_account=f"made-up-{person.username}")
        person.refresh_from_db()
    lab.alice.set_password(password)
    lab.alice.save()
    notifications.set_preferences(actor=lab.bob, email="bob@example.org", muted=["job_changed"])
    SiteSettings.load().save()
    Delivery.objects.create(recipient=lab.bob, text="News.", error="No mail server.", due_at=None)
    tokens.revoke_token(actor=lab.sam, token=tokens.create_token(actor=lab.sam, name="lost")[0])
    machine_tokens.create_machine_token(actor=lab.director, name="Prometheus", scope="metrics")
    groups.add_group_rule(actor=lab.director, group="speech", role="member", account=lab.speech)
    accounts.choose_default_project(actor=lab.alice, project=lab.chat)
    accounts.archive_account(actor=lab.director, account=lab.add_account("old", lab.root))


def add_budgets(lab):
    lab.fund(lab.language, 10)
    lab.fund(lab.vision, 5)
    chat = lab.fund(lab.chat, 7)
    decisions.approve_request(actor=lab.manager, request=lab.ask(lab.sam, lab.speech))
    decisions.refuse_request(actor=lab.director, request=lab.ask(lab.bob, lab.vision), reason="Not now.")
    lab.ask(lab.amir, lab.chat, draft=True)
    asked = lab.ask(lab.alice, lab.chat)
    requests.comment(actor=lab.manager, request=asked, text="Which ablations?")
    lab.cut(chat, 6)
    moving.lend(
        actor=lab.manager, allocation=chat, to=lab.speech, weight=1, period=days(7), reason="A paper."
    )
    moving.transfer(actor=lab.manager, allocation=chat, to=lab.speech, gpu_hours=100, reason="A demo.")
    outcomes.record_outcome(actor=lab.alice, allocation=chat, kind="paper", title="On chat")
    return asked


def add_ended_jobs(lab):
    cluster = lab.cluster
    cluster.outside = [outside_work("41", owner="dave")]
    finished = lab.start(lab.alice, 2, name="finished", environment={"SEED": "1"}, time_limit_s=9 * HOUR)
    failed = lab.start(lab.bob, name="failed", priority=5)
    cancelled = lab.start(lab.sam, name="cancelled")
    jobs.cancel_job(actor=lab.sam, job=cancelled)
    lab.wait("10m", every="5m")
    cluster.outside = []
    cluster.exit(failed, 1, error="Out of memory.")
    runs.drill(actor=lab.alice, job=finished)
    lab.dispatch()
    cluster.exit(finished, saved=True)
    lab.wait("10m", every="5m")
    Collector(lab).watch("70m", nodes=("n1", "n2", "n3"))
    cluster.exit(finished)
    lab.dispatch()

    lab.start(lab.bob, 24, name="preempted", funded=False, resumable=False)
    lab.sleep("20m")
    preempting = lab.submit(lab.alice, 4, name="preempting")
    lab.wait("6m", every="2m")
    cluster.lose(preempting)
    lab.wait("4m", every="2m")
    runs.emergency_stop(actor=lab.on_call, job=preempting, reason="Smoke.", at_once=True)
    lab.wait("2m", every="1m")


def add_open_jobs(lab):
    sbatch = partial(submission, unix_account=lab.alice.unix_account)
    lab.cluster.intake = Intake(
        [
            sbatch("7", name="sbatch", time_limit_s=48 * HOUR),
            sbatch("8", name="dependent", waits_for="It waits for its dependency afterok:7."),
            sbatch("9", name="later", waits_for="Its --begin time has not come.", comment="slice=30m"),
        ]
    )
    gang = lab.start(lab.bob, 4, name="gang", gpus_per_node=2)
    Collector(lab).watch("5m", 90, 80)
    bad_node = Node.objects.get(pk=gang.runs.get().node_ids[0])
    faults.replace_node(actor=lab.on_call, job=gang, node=bad_node, reason="Xid 79.")
    nodes.drain_node(actor=lab.on_call, node=Node.objects.get(name="n3"), reason="A fan.")
    held = jobs.hold_job(actor=lab.alice, job=lab.submit(lab.alice, slice="24h", name="long slice"))
    exemptions.ask_for_exemption(actor=lab.alice, job=held, length_s=HOUR, reason="It reads data first.")
    variations = [{"name": f"sweep {rate}", "environment": {"RATE": rate}} for rate in ("0.1", "0.2")]
    terms = {"project": lab.speech, "pool": lab.pool, "gpus": 16, "slice_s": HOUR, "command": "train"}
    sweeps.submit_sweep(actor=lab.sam, variations=variations, **terms)
    lab.wait("2m", every="1m")
    estimates.forecast_queue(lab.pool)
    # The release deletes an estimate two minutes after it was asked for, and it may run for longer here.
    with time_machine.travel(clock.now() + timedelta(hours=1), tick=False):
        estimates.estimate(held)

    starts_at = clock.now() + timedelta(days=10)
    window = {"starts_at": starts_at, "ends_at": starts_at + timedelta(hours=4)}
    maintenance.plan_maintenance(actor=lab.on_call, pool=lab.pool, reason="New drivers.", **window)
    maintenance.pause_pool(actor=lab.on_call, pool=lab.pool, reason="The upgrade.")


def add_local_pool(lab):
    pool = clusters.create_local_pool(
        actor=lab.director, name="here", virtual_nodes=2, virtual_gpus=2, quick_max_gpus=0, patience_s=0
    )
    for actor, account in ((lab.director, lab.language), (lab.manager, lab.chat), (lab.director, lab.vision)):
        allocations.grant(actor=actor, account=account, pool=pool, period=days(30), gpu_hours=2 * 720)
    return pool


def allow_long_slices(lab, pool):
    pools.change_pool(actor=lab.director, pool=pool, max_long_slice_s=48 * HOUR, long_slice_percent=60)
    pools.allow_long_slices(actor=lab.manager, project=lab.chat, pool=pool, slice_s=36 * HOUR)


def add_calls(token):
    client = Client(headers={"Host": "localhost"})
    client.post("/sign-in/", {"username": "bob", "password": "wrong"})
    job = {"project": "language/chat", "pool": "h100", "gpus": 1, "slice": "10m", "command": "train"}
    headers = {"Authorization": f"Bearer {token}", "Idempotency-Key": "once"}
    assert client.post("/api/v1/jobs/", job, "application/json", headers=headers).status_code == 201


def live(cluster, traveller, present, *, password, slurm_dir):
    options = {"partition": "gpu", "slurm_conf": f"{slurm_dir}/slurm.conf", "bin_dir": slurm_dir}
    lab = Lab(cluster, traveller, backend="slurm", options=options)
    lab.configure(max_slice_s=6 * HOUR, gap_hours=2.5, patience_s=0, quick_max_gpus=1)
    add_office(lab, password)
    asked = add_budgets(lab)
    allow_long_slices(lab, lab.pool)
    add_ended_jobs(lab)
    what_if.simulate(what_if.start_what_if(actor=lab.manager, request=asked).pk)

    traveller.move_to(present - timedelta(minutes=10))
    add_open_jobs(lab)
    allow_long_slices(lab, add_local_pool(lab))
    weekly.subscribe(actor=lab.manager, pool=lab.pool, account=lab.language)
    tasks.roll_up_samples()
    tasks.report()
    totals.store_day_so_far(lab.pool)
    cast = (lab.director, lab.alice, lab.bob)
    secrets = {person.username: tokens.create_token(actor=person, name="laptop")[1] for person in cast}
    add_calls(secrets["alice"])
    return secrets


def main(**given):
    call_command("migrate", interactive=False, verbosity=0)
    cluster = FakeCluster()
    cluster.nodes["n3"] = node("n3")
    present, booted_at = clock.now(), time.time() - clock_steps.uptime_s()
    with (
        time_machine.travel(present - timedelta(days=2), tick=False) as traveller,
        patch("scheduling.connections.SlurmBackend", lambda **options: cluster),
        # Or the dispatcher would take each jump for a clock that was set.
        patch.object(clock_steps, "uptime_s", lambda: time.time() - booted_at),
    ):
        return live(cluster, traveller, present, **given)


if __name__ == "__main__":
    print(json.dumps(main(**json.load(sys.stdin))))
