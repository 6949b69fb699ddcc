"""dcgm-exporter, played by a server on loopback. The lines are written after its format, not recorded."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from metrics import tasks
from metrics.collector.batch import GpuSample
from metrics.models import Feed, NodeSample, RunActivity
from metrics.telemetry.dcgm import parse
from scheduling.models import Node
from tests.lab import last_run


def lines(host="n1", gpu=0, labels="", stamp="", **figures):
    own = f'gpu="{gpu}",UUID="GPU-{host}-{gpu}",modelName="NVIDIA H100, \\"80GB\\"",Hostname="{host}"{labels}'
    return "".join(
        f"# TYPE DCGM_FI_DEV_{name} gauge\nDCGM_FI_DEV_{name}{{{own}}} {value}{stamp}\n"
        for name, value in figures.items()
    )


@pytest.fixture
def exporter():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path in server.pages else 404)
            self.end_headers()
            self.wfile.write(server.pages.get(self.path, "").encode())

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.pages = f"http://127.0.0.1:{server.server_port}", {}
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_every_figure_is_read():
    text = lines(
        labels=',namespace="monitoring",pod="exporter-x",exported_namespace="jobs",exported_pod="train-0"',
        GPU_UTIL=87,
        FB_USED=30_000,
        FB_FREE=50_000,
        POWER_USAGE="349.600000",
        GPU_TEMP=61,
        ECC_SBE_VOL_TOTAL=5,
        ECC_DBE_VOL_TOTAL=0,
        CORRECTABLE_REMAPPED_ROWS=2,
        UNCORRECTABLE_REMAPPED_ROWS=1,
        ROW_REMAP_FAILURE=0,
        XID_ERRORS=31,
        SM_CLOCK=1980,
    )
    expected = GpuSample(0, 87, 30_000, 80_000, 350, 61, 5, 0, 3, remap_failed=False, last_xid=31)
    expected.pod, expected.uuid = "jobs/train-0", "GPU-n1-0"
    assert parse(text, now=0) == {"n1": [expected]}


def test_mig_a_blank_value_and_an_old_one_are_unknown():
    text = (
        lines(gpu=0, labels=',GPU_I_PROFILE="2g.20gb",GPU_I_ID="3"', GPU_UTIL=0, GPU_TEMP=40)
        + lines(gpu=1, GPU_UTIL="NaN", ECC_DBE_VOL_TOTAL=9223372036854775794, GPU_TEMP=41)
        + lines(gpu=2, stamp=" 879000", GPU_UTIL=0)
        + lines(gpu=2, stamp=" 990000", GPU_TEMP=42)
    )
    found = [(gpu.utilization, gpu.ecc_uncorrected, gpu.temperature_c) for gpu in parse(text, now=1000)["n1"]]
    assert found == [(None, None, 40), (None, None, 41), (None, None, 42)]


def test_each_node_is_asked_and_one_that_fails_is_named(lab, collector, exporter, browse):
    job = lab.start(lab.alice, excluded_nodes=["n2"])
    collector.become("kubernetes", namespace="jobs")
    pod = f',namespace="jobs",pod="gp-{last_run(job).key}-0"'
    exporter.pages["/n1"] = lines("container", GPU_UTIL=0) + lines("container", 3, pod, GPU_UTIL=90)
    browse(lab.director).post("/clusters/h100/telemetry/", {"exporter_url": exporter.url + "/{node}"})
    lab.sleep("30s")
    tasks.scrape(Feed.objects.get().pk)
    tasks.digest()

    assert list(RunActivity.objects.values_list("busy_gpu_seconds", "idle_gpu_seconds")) == [(30, 0)]
    page = browse(lab.bob).get("/clusters/h100/telemetry/").text
    assert "1 of 2 nodes were not read. n2: the answer was 404" in page
    assert exporter.url not in page


def test_one_address_can_serve_all_nodes_and_its_faults_drain(lab, collector, exporter, api):
    collector.become("slurm")
    exporter.pages["/federate"] = (
        lines("n1.example.org", GPU_UTIL=5) + lines("n2", ROW_REMAP_FAILURE=1) + lines("n9", GPU_UTIL=1)
    )
    url = "/api/v1/clusters/h100/telemetry/"
    assert "starts with http" in api(lab.director).patch(url, {"exporter_url": "n1:9400"}).text
    api(lab.director).patch(url, {"exporter_url": f"{exporter.url}/federate"})
    tasks.scrape(Feed.objects.get().pk)
    tasks.digest()

    assert (NodeSample.objects.count(), Feed.objects.get().error) == (2, "")
    assert Node.objects.exclude(drained_at=None).get().name == "n2"
