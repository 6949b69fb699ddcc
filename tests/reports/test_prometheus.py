import re
from pathlib import Path

import yaml
from prometheus_client.parser import text_string_to_metric_families

from gpuportal.core.services.machine_tokens import create_machine_token, revoke_machine_token
from gpuportal.core.services.tokens import create_token
from metrics.reports.prometheus import GAUGES
from tests.lab import HOUR, MORNING

ALERTS = Path(__file__).parents[2] / "deploy/prometheus/alerts.yml"


def scrape(client, secret):
    return client.get("/metrics", headers={"Authorization": f"Bearer {secret}"})


def test_only_a_live_token_for_metrics_gets_in(lab, browse):
    client = browse(lab.director)
    token, secret = create_machine_token(actor=None, name="prometheus", scope="metrics")
    assert scrape(client, secret).status_code == 200
    revoke_machine_token(actor=None, token=token)
    collectors = create_machine_token(actor=None, name="n1", scope="collect")[1]
    for other in (secret, collectors, create_token(actor=lab.director, name="own")[1], ""):
        assert scrape(client, other).status_code == 401


def test_it_tells_the_present_and_the_week(lab, client):
    lab.fund_halves()
    lab.cluster.change_node("n2", reachable=False)
    lab.start(lab.bob, 6, "8h")
    lab.submit(lab.alice, 4)
    lab.wait("1h")
    text = scrape(client, create_machine_token(actor=None, name="prometheus", scope="metrics")[1]).text
    values = {
        (
            sample.name.removeprefix("gpuportal_"),
            *(v for k, v in sample.labels.items() if k != "pool"),
        ): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    assert values["gpus_out_of_service", "unreachable"] == 8
    assert values["gpus_held", "funded"] == 6
    assert values["jobs", "waiting"] == 1
    assert values["oldest_funded_wait_timestamp_seconds",] == MORNING.timestamp()
    assert values["week_ratio", "occupancy"] == 0.75
    assert values["week_owed_gpu_seconds", "language/chat"] == 4 * HOUR
    assert ("week_ratio", "utilization") not in values


def test_the_example_alerts_use_metrics_that_exist():
    expressions = " ".join(rule["expr"] for rule in yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"])
    used = set(re.findall(r"gpuportal_(\w+)", expressions))
    assert used
    assert used <= GAUGES.keys()
