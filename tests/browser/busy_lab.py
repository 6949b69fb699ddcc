"""A lab in which a little of everything has happened, so that pages have something to show."""

from datetime import date, timedelta
from decimal import Decimal

from budgets.services.decisions import approve_request
from budgets.services.deputies import name_deputy
from budgets.services.funding_codes import set_funding_code
from budgets.services.groups import add_group_rule
from budgets.services.outcomes import record_outcome
from budgets.services.prices import set_price
from budgets.services.standing_approvals import set_standing_approval
from gpuportal.core import clock
from gpuportal.core.services import people
from gpuportal.core.services.machine_tokens import create_machine_token
from gpuportal.core.services.tokens import create_token
from metrics.parking.exemptions import ask_for_exemption
from metrics.pyramid.totals import roll_up
from metrics.what_if.replays import simulate, start_what_if
from scheduling.models import Gpu, Job, Node
from scheduling.services import jobs
from scheduling.services.code_versions import note_code
from scheduling.services.pipelines import submit_pipeline
from scheduling.services.repairs import nodes
from scheduling.services.repairs.maintenance import plan_maintenance
from scheduling.services.results import report_results
from tests.bookings.office import ask, book
from tests.fake_cluster import node, outside_work
from tests.lab import days
from tests.telemetry.conftest import Collector

# Nothing in it is a place to break a line.
LONG_NAME = "llama3_70b_continued_pretraining_lr3e-4_warmup2000_seed17_resumed_from_step_120000"
VARIABLES = {f"CARRIED_FROM_THE_SHELL_{number}": "x" for number in range(60)}


def make_busy(lab):
    """Return, by the word before it in an address, what can stand in each part of one."""
    subjects = (
        _use_budgets(lab) | _use_the_office(lab) | _run_pipeline(lab) | _run_jobs(lab) | _use_settings(lab)
    )
    booking = book(lab, 4, "thu 9:00", "18:00")
    subjects["requests"] += [ask(lab, 2, "thu", "fri").pk, booking.request_id]
    return subjects | {"bookings": [booking.pk], "feed": []}


def _use_budgets(lab):
    people.change_person(
        actor=lab.director, person=lab.alice, full_name="Alice Featherstonehaugh", email="alice@example.org"
    )
    lab.fund(lab.language, 12)
    lab.fund(lab.vision, 4)
    approved = lab.ask(lab.alice, lab.chat, 5760)
    allocation = approve_request(actor=lab.manager, request=approved)
    record_outcome(actor=lab.alice, allocation=allocation, kind="paper", title="A paper")
    fitting, too_large = lab.ask(lab.alice, lab.chat), lab.ask(lab.sam, lab.speech, 7200)
    what_if = start_what_if(actor=lab.manager, request=fitting)
    simulate(what_if.pk)
    return {
        "accounts": [lab.chat.pk, lab.language.pk],
        "allocations": [allocation.pk],
        "requests": [fitting.pk, too_large.pk, approved.pk],
        "what-ifs": [what_if.pk],
        "ask": ["top_up"],
    }


def _use_the_office(lab):
    february = date(2027, 2, 1)
    set_price(
        actor=lab.director, pool=lab.pool, per_gpu_hour=Decimal("2.5"), first_day=february, currency="EUR"
    )
    set_funding_code(actor=lab.director, allocation=lab.chat.allocations.get(), code="GRANT-2027-0042")
    set_standing_approval(actor=lab.manager, account=lab.language, pool=lab.pool, gpu_hours=0.5)
    name_deputy(actor=lab.manager, user=lab.bob, **vars(days(2, after=9)))
    return {"statements": [f"{february:%Y-%m}"]}


def _run_pipeline(lab):
    """A job of its sweep fails, so two steps are stuck."""
    job = {"project": lab.chat, "pool": lab.pool, "command": "work", "slice_s": 3600}
    values = [{"values": {"LR": rate, "SEED": seed}} for rate in ("0.1", "0.01") for seed in "12"]
    steps = {
        "prepare": job,
        "train": job | {"after": ["prepare"], "variations": values, "max_running": 4},
        "baseline": job | {"after": ["prepare"]},
        "evaluate": job | {"after": ["train", "baseline"]},
        "ablate": job | {"after": ["prepare"], "after_any": ["evaluate"], "variations": values},
    }
    pipeline = submit_pipeline(actor=lab.alice, name=LONG_NAME, steps=steps)
    lab.dispatch()
    while running := list(Job.objects.filter(state=Job.State.RUNNING)):
        lab.sleep("10m")
        for each in running:
            report_results(token=each.runs.get().save_token, numbers={"loss": 1 / each.pk, "accuracy": 0.9})
            note_code(token=each.runs.get().save_token, report=f"commit {str(each.pk % 2) * 40}")
            lab.cluster.exit(each, int(dict(each.sweep_values) == values[0]["values"]))
        lab.dispatch()
    sweeps = pipeline.steps.exclude(sweep=None).values_list("sweep", flat=True)
    return {"pipelines": [pipeline.pk], "sweeps": list(sweeps)}


def _run_jobs(lab):
    cluster = lab.cluster
    cluster.nodes |= {name: node(name) for name in ("n3", "n4")}
    cluster.outside = [outside_work("7")]
    cluster.change_gpus("n1", [0], outside_holder="carol (job 7)")
    cluster.log = f"Loading {LONG_NAME}\n" + "".join(f"step {step}\n" for step in range(40))

    failed = lab.start(lab.alice, 2)
    lab.sleep("20m")
    cluster.exit(failed, 1)
    gang = lab.start(lab.alice, 16, "4h", name=LONG_NAME, environment=VARIABLES)
    lab.start(lab.bob, 4, "4h")
    lab.start(lab.sam, 2, funded=False)
    Collector(lab).watch("70m", nodes=cluster.nodes)
    ask_for_exemption(actor=lab.alice, job=gang, length_s=3600, reason="Debugging.")

    waiting, held = lab.submit(lab.alice, 16), lab.submit(lab.alice, 8)
    jobs.hold_job(actor=lab.alice, job=held)
    nodes.drain_node(actor=lab.on_call, node=Node.objects.get(name="n1"), reason="A loud fan")
    cluster.change_gpus("n1", [7], healthy=False)
    tomorrow = clock.now() + timedelta(days=1)
    plan_maintenance(
        actor=lab.on_call,
        pool=lab.pool,
        reason="Drivers",
        starts_at=tomorrow,
        ends_at=tomorrow + timedelta(1),
    )
    lab.wait("10s", every="5s")
    roll_up(lab.pool)
    return {
        "jobs": [gang.pk, waiting.pk, held.pk, failed.pk],
        "runs": [1],
        "nodes": [Node.objects.get(name="n1").pk],
        "gpus": [Gpu.objects.get(node__name="n2", index=0).pk],
        "reports": ["availability", "occupancy", "impact", "utilization"],
        **{word: [lab.pool.name] for word in ("pools", "clusters", "repairs")},
    }


def _use_settings(lab):
    create_token(actor=lab.alice, name="laptop")
    create_machine_token(actor=lab.director, name="Prometheus", scope="metrics")
    add_group_rule(actor=lab.director, group="staff", role="visitor")
    return {"people": [lab.amir.pk], "new-cluster": ["slurm", "kubernetes"], "terminal": ["0" * 64]}
