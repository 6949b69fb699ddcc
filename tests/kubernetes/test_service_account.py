"""Choosing the portal's own service account. thorough/ tries it on a real API server."""

import pytest
import yaml

from gpuportal import __version__
from gpuportal.lab_file.formats.writing import lab_as_yaml
from gpuportal.server.installation import Installation
from scheduling.backends.kubernetes import KubernetesBackend, checks, service_account
from scheduling.models import Cluster
from tests.kubernetes.control_plane import DEPLOY
from tests.lab_file.test_applying import applied

CHART = DEPLOY.parent / "helm" / "gpuportal"
OWN = {"in_cluster": True, "namespace": "gpuportal-jobs"}


def stored():
    return Cluster.objects.get(name="pods").options


def problem_of(tmp_path, **options):
    backend = KubernetesBackend(state_dir=tmp_path, install_id="7f", namespace="jobs", **options)
    (finding,) = backend.check(governed=False)
    return finding.text


def test_it_is_chosen_on_the_page_and_never_by_leaving_the_kubeconfig_out(lab, browse):
    def add(**options):
        fields = {"name": "pods", "pool": "h100", "governed": False}
        return browse(lab.director).post("/new-cluster/kubernetes/", fields | options)

    assert "Name a kubeconfig file, or choose" in add(in_cluster=False).text
    assert "Leave the kubeconfig empty" in add(in_cluster=True, kubeconfig="/k").text
    assert add(in_cluster=True).status_code == 302
    assert stored() == OWN


def test_only_an_administrator_chooses_it_and_only_once_for_the_same_gpus(lab, api):
    def add(person, name):
        body = {"name": name, "pool": "h100", "backend": "kubernetes", "options": {"in_cluster": True}}
        return api(person).post("/api/v1/clusters/", body)

    assert [add(person, "pods").status_code for person in (lab.on_call, lab.director)] == [403, 201]
    assert "already in the pool" in add(lab.director, "again").text

    cleared = api(lab.director).patch("/api/v1/clusters/pods/", {"options": {"in_cluster": False}})
    assert "Name a kubeconfig file" in cleared.text
    assert stored() == OWN


def test_a_lab_file_moves_a_cluster_to_it(lab):
    lab.add_cluster("pods", "kubernetes", kubeconfig="/k")
    applied(lab, "pools: {h100: {clusters: {pods: {options: {in_cluster: yes, kubeconfig: ''}}}}}")
    assert stored() == OWN
    assert applied(lab, lab_as_yaml(), remove=True) == []


@pytest.mark.parametrize("kubeconfig", ["", "/no/such/file"])
def test_a_kubeconfig_that_is_missing_does_not_lead_to_it(tmp_path, monkeypatch, kubeconfig):
    monkeypatch.setattr(service_account, "connection", lambda: pytest.fail("It was used."))
    assert "cannot be read" in problem_of(tmp_path, kubeconfig=kubeconfig)


def test_outside_a_pod_the_check_says_that_there_is_none(tmp_path, monkeypatch):
    monkeypatch.setattr(service_account, "FOLDER", tmp_path)
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    assert "The portal has no service account" in problem_of(tmp_path, in_cluster=True)

    for name in ("ca.crt", "token", "namespace"):
        (tmp_path / name).write_text("made-up")
    assert "The portal has no service account" in problem_of(tmp_path, in_cluster=True)


def test_the_demo_is_not_told_where_its_pods_cluster_is(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    assert "KUBERNETES_SERVICE_HOST" not in Installation.demo_inside(tmp_path).environment


def test_the_chart_gives_it_exactly_the_shipped_roles():
    shipped = {
        document["metadata"]["name"].removeprefix("gpuportal-"): document["rules"]
        for path in DEPLOY.glob("*.yaml")
        for document in yaml.safe_load_all(path.read_text())
        if "rules" in document
    }
    assert yaml.safe_load((CHART / "rules.yaml").read_text()) == shipped
    granted = {name: rule["verbs"] for rule in shipped["govern"] for name in rule["resources"]}
    assert checks.TO_GOVERN.items() <= granted.items()


def test_the_chart_has_the_portals_version():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == __version__
