"""Reading dcgm-exporter."""

import json

import pytest

from metrics import tasks
from metrics.collector.batch import GpuSample
from metrics.models import Feed, NodeSample, RunActivity
from metrics.models.samples import unpack
from metrics.telemetry.dcgm import parse
from scheduling.backends.kubernetes.backend import KubernetesBackend
from scheduling.backends.kubernetes.exporters import SELECTORS
from scheduling.models import Node
from scheduling.services.repairs.nodes import resume_node
from tests.lab import last_run
from tests.telemetry.exporter_stand_in import lines, serving


@pytest.fixture
def exporter():
    with serving() as server:
        yield server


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


OLD_NAMES = {"GPU_UTIL": 3, "FB_USED": 40_960, "FB_FREE": 40_000, "POWER_USAGE": 612.4, "GPU_TEMP": 61}
OLD_NAMES |= {"CORRECTABLE_REMAPPED_ROWS": 2, "UNCORRECTABLE_REMAPPED_ROWS": 1, "ROW_REMAP_FAILURE": 1}
OLD_NAMES |= {"XID_ERRORS": 79, "GET_GPU_RECOVERY_ACTION": 2, "MINOR_NUMBER": 6}
NEW_NAMES = {"GPU_UTIL_RATIO": 0.03, "FB_USED_BYTES": "4.294967296e+10", "FB_FREE_BYTES": 40_000 * 2**20}
NEW_NAMES |= {"BOARD_POWER_WATTS": 612.4, "GPU_TEMP_CELSIUS": 61, "ROW_REMAP_CORRECTABLE_TOTAL": 2}
NEW_NAMES |= {"ROW_REMAP_UNCORRECTABLE_TOTAL": 1, "ROW_REMAP_FAILED": 1, "XID_ERROR": 79}
NEW_NAMES |= {"GPU_RECOVERY_ACTION": 2, "GPU_MINOR_NUMBER": 6}


@pytest.mark.parametrize("figures", [OLD_NAMES, NEW_NAMES, OLD_NAMES | NEW_NAMES])
def test_the_names_of_exporter_4_9_give_the_same_figures_and_are_never_added_to_the_old(figures):
    expected = GpuSample(0, 3, 40_960, 80_960, 612, 61, rows_remapped=3, remap_failed=True, last_xid=79)
    expected.uuid, expected.recovery_action, expected.minor = "GPU-n1-0", 2, 6
    text = lines(labels=',device="nvidia0"', **figures).replace("Hostname", "hostname")
    assert parse(text, now=0) == {"n1": [expected]}


def test_the_capacity_is_the_total_and_a_blank_in_bytes_or_as_a_ratio_is_unknown():
    text = lines(FB_USED_BYTES=2**63 - 16, GPU_UTIL_RATIO=2.0**47, FB_CAPACITY_BYTES=288 * 2**30)
    [gpu] = parse(text, now=0)["n1"]
    assert (gpu.utilization, gpu.memory_used_mb, gpu.memory_total_mb) == (None, None, 288 * 1024)


def counted(count):
    return lines(labels=',xid="79"', TOTAL=count).replace("FI_DEV_", "EXP_XID_ERRORS_")


@pytest.mark.parametrize(
    "pages",
    [
        ["", lines(XID_ERROR=79), "", lines(XID_ERROR=79)],
        # An exporter that was not restarted goes on telling of the last Xid.
        [lines(XID_ERROR=79) + counted(count) for count in (1, 2, 2, 3)],
    ],
    ids=["line left out", "counted"],
)
def test_the_same_xid_after_a_repair_is_a_fault_again(lab, collector, exporter, pages):
    collector.become("slurm")
    Feed.objects.create(cluster=Node.objects.first().cluster, exporter_url=exporter.url + "/{node}")
    drained = []
    for page in pages:
        exporter.pages["/n1"] = lines(GPU_UTIL_RATIO=0) + page
        lab.sleep("1m")
        tasks.scrape(Feed.objects.get().pk)
        tasks.digest()
        drained.append(bool((node := Node.objects.get(name="n1")).drained_at))
        if node.drained_at:
            resume_node(actor=lab.on_call, node=node)
    assert drained == [False, True, False, True]


@pytest.mark.parametrize("label", ["app.kubernetes.io/name=dcgm-exporter", "app=nvidia-dcgm-exporter"])
def test_exporters_pods_are_read_through_the_api_server(
    lab, collector, exporter, api, tmp_path, monkeypatch, label
):
    def pod(name, node, phase):
        container = {"ports": [{"name": "metrics", "containerPort": 9401}]}
        spec = {"nodeName": node, "containers": [container]}
        return {"metadata": {"name": name}, "spec": spec, "status": {"phase": phase}}

    def error_after(address):
        assert api(lab.director).patch(url, {"exporter_url": address}).status_code == 200
        tasks.scrape(Feed.objects.get().pk)
        return api(lab.bob).get(url).json()["error"]

    url, pods = "/api/v1/clusters/h100/telemetry/", "/api/v1/namespaces/gpu/pods"
    assert "has no Pods" in api(lab.director).patch(url, {"exporter_url": "pods://gpu"}).text
    kubeconfig = {
        "current-context": "it",
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "clusters": [{"name": "it", "cluster": {"server": exporter.url}}],
        "users": [{"name": "it", "user": {"token": "made-up"}}],
    }
    (tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig))
    backend = KubernetesBackend(
        state_dir=tmp_path, install_id="7f", namespace="jobs", kubeconfig=str(tmp_path / "kubeconfig")
    )
    collector.become("kubernetes", namespace="jobs")
    monkeypatch.setattr("metrics.telemetry.exporters.backend_of", lambda cluster: backend)
    assert "just the exporter's" in api(lab.director).patch(url, {"exporter_url": "pods://gpu/../x"}).text
    assert "as in pods://gpu-operator" in error_after(exporter.url + "/{node}")

    exporter.pages |= {f"{pods}?limit=1000&labelSelector={each}": '{"items": []}' for each in SELECTORS}
    assert "gpu has no Pod with the label" in error_after("pods://gpu")
    listed = {
        "items": [pod("old", "n1", "Failed"), pod("dcgm-a", "n1", "Running"), pod("b", "n2", "Pending")]
    }
    exporter.pages[f"{pods}?limit=1000&labelSelector={label}"] = json.dumps(listed)
    exporter.pages[f"{pods}/dcgm-a:9401/proxy/metrics"] = 403
    assert "Apply deploy/kubernetes/telemetry.yaml" in error_after("pods://gpu")

    exporter.pages[f"{pods}/dcgm-a:9401/proxy/metrics"] = lines(GPU_UTIL_RATIO=0.5)
    assert error_after("pods://gpu") == "1 of 2 nodes were not read. n2: no exporter of gpu is running on it."
    assert unpack(NodeSample.objects.get(node__name="n1").packed)[0].utilization == 50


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
