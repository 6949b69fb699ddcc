"""Jobs and sweeps at the edges of their limits."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from gpuportal import limits
from gpuportal.core import clock
from scheduling.models import Job
from scheduling.selectors.snapshots import take_snapshot
from scheduling.services import jobs, sweeps

JOB = {"project": "vision", "pool": "h100", "gpus": 1, "command": "train"}


@pytest.mark.parametrize("route", ["jobs/", "jobs/quote/", "sweeps/"])
@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("memory_gb_per_gpu", 1e308),
        ("memory_gb_per_gpu", "nan"),
        ("gpus", 2**63),
        ("gpus_per_node", 2**63),
        ("cpus_per_gpu", 10**400),
        ("priority", -(2**63)),
        ("command", "語" * 44_000),
        ("working_directory", "/" + "語" * 2000),
        ("environment", {"A": "x" * (128 * 1024 - 2)}),
    ],
    ids=lambda value: value[:17] if isinstance(value, str) and value.isascii() else "",
)
def test_what_could_never_start_is_refused_at_once(lab, api, route, field, value):
    variations = {"variations": [{}]} if route == "sweeps/" else {}

    answer = api(lab.bob).post(f"/api/v1/{route}", JOB | variations | {field: value})

    assert answer.status_code == 400
    assert answer.json()["error"]["fields"].keys() <= {field, "variations"}


def sweep(lab, count, **options):
    variations = [{"environment": {"SEED": str(seed)}} for seed in range(count)]
    return sweeps.submit_sweep(
        actor=lab.bob,
        project=lab.vision,
        pool=lab.pool,
        gpus=1,
        command="train",
        variations=variations,
        **options,
    )


def test_what_a_sweep_shares_is_stored_once(lab):
    variables = {f"NAME_{number}": "x" * 100 for number in range(limits.VARIABLES - 1)}
    with CaptureQueriesContext(connection) as plain:
        sweep(lab, 50)
    with CaptureQueriesContext(connection) as large:
        made = sweep(lab, 50, environment=variables, excluded_nodes=["n1"] * 1000)

    written = [sum(len(query["sql"]) for query in queries) for queries in (plain, large)]
    assert written[1] - written[0] < 2 * limits.ENVIRONMENT_BYTES
    assert made.jobs.first().all_excluded_nodes == ["n1"]


def test_its_jobs_keep_off_the_nodes_that_it_excludes_and_so_do_their_copies(lab):
    lab.fund_halves()
    made = sweep(lab, 9, excluded_nodes=["n1"])
    assert len({id(job.excluded_nodes) for job in take_snapshot(lab.pool, clock.now()).waiting}) == 1

    lab.dispatch()
    assert {launch.ranks[0].node for launch in lab.cluster.launches.values()} == {"n2"}
    jobs.cancel_job(actor=lab.bob, job=made.jobs.get(state="waiting"))
    again = jobs.resubmit_job(actor=lab.bob, job=Job.objects.get(state="cancelled"))
    assert (again.all_excluded_nodes, again.environment) == (["n1"], {"SEED": "8"})
