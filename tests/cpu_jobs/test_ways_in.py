"""Jobs without GPUs on the pages, in the reports and in the terminal."""

from dataclasses import replace

from django.urls import reverse

from gpuportal.core import clock
from metrics.what_if.recent_workload import recent_workload
from scheduling.models import Job
from tests.cli.conftest import gpuportal, wire  # noqa: F401
from tests.fake_cluster import outside_work
from tests.lab import MORNING, last_run, state


def test_the_form_quotes_and_submits_one_and_ignores_what_is_out_of_sight(lab, browse):
    client = browse(lab.bob)
    typed = {"project": lab.vision.pk, "pool": lab.pool.pk, "command": "prepare", "funded": "True"}
    typed |= {"notice_signal": "SIGTERM", "resumable": "on", "gpus": 0, "cpus": 4, "memory_gb": 16}

    quote = client.post(reverse("job-quote"), typed).text
    client.post(reverse("submit"), typed)
    client.post(reverse("submit"), typed | {"gpus": 1})

    assert all(words in quote for words in ("Free", "4 CPUs and 16 GiB", "any moment"))
    stored = Job.objects.order_by("id").values_list("gpus", "cpus", "memory_gb", "funded")
    assert list(stored) == [(0, 4, 16, False), (1, 0, 0, True)]


def test_pages_show_its_cpus_and_reports_leave_it_out(lab, browse):
    client, job = browse(lab.bob), lab.start(lab.bob, 0, cpus=60, name="tokenize")
    waiting = lab.submit(lab.bob, 0, cpus=60, excluded_nodes=["n2"])
    # As after a restore.
    lab.cluster.outside = [replace(outside_work("9", gpus=0), run_key="lost-1")]
    lab.wait("2h")

    page = client.get(job.get_absolute_url()).text
    assert ("It has 60 CPUs and 25.6 GiB, free of charge" in page, "spare" in page.lower()) == (True, False)
    assert "other jobs without GPUs hold" in client.get(reverse("queue")).text
    assert "tokenize" in client.get(last_run(job).nodes().get().get_absolute_url()).text
    client.post(reverse("change-job", args=[waiting.pk]), {"priority": 3, "time_limit_s": "1h"})
    assert (state(waiting), waiting.priority) == ("waiting", 3)
    for path in ("/gpus/", "/reports/", "/reports/occupancy/", "/reports/utilization/"):
        assert "tokenize" not in (answer := client.get(path)).text
        assert answer.status_code == 200
    assert recent_workload(lab.pool, MORNING, clock.now(), {}).jobs == []


def test_the_terminal_quotes_submits_and_explains_one(lab, gpuportal):  # noqa: F811
    flags = ["--gpus", 0, "--cpus", 8, "--memory-gb", 32]

    quote = gpuportal(lab.bob, "run", *flags, "--dry-run").out
    job = gpuportal(lab.bob, "run", *flags, "--json", "--", "prepare").json
    lab.dispatch()
    lab.dispatch()

    assert quote.startswith("8 CPUs of h100 for vision.\nWithout GPUs it is free, and runs for at most 8h.")
    assert ("is preempted if one needs it" in quote, "should start at once" in quote) == (True, True)
    assert "8 CPUs for vision: running" in gpuportal(lab.bob, "why", job["id"]).out
