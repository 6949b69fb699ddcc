"""What Helm and a real API server make of the chart."""

import json
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml
from django.urls import resolve

from tests.kubernetes.control_plane import DEPLOY, ROOT
from tests.kubernetes.thorough.release import CHART, IMAGE, Release, helm
from tests.waiting import wait_for

pytestmark = pytest.mark.kubernetes

URL = "https://portal.test"
KEYS = {"DATABASE_URL": "unused", "REDIS_URL": "unused", "GPUPORTAL_SECRET_KEY": "the key"}


def rendered(folder, **values):
    result = helm(
        folder, "template", "gpuportal", CHART, "--namespace=gpuportal", values={"image": IMAGE} | values
    )
    assert result.returncode == 0, result.stderr
    return {document["kind"]: document for document in yaml.safe_load_all(result.stdout)}


def rights_of(plane, account, namespace):
    lines = plane.kubectl(
        "auth", "can-i", "--list", f"--as={account}", f"--namespace={namespace}"
    ).splitlines()
    return sorted(" ".join(line.split()) for line in lines)


def test_it_passes_helms_lint(tmp_path):
    result = helm(tmp_path, "lint", "--strict", CHART, values={"image": IMAGE})
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize(
    ("values", "said"),
    [
        ({"image": ""}, "Set image to the one that you built"),
        ({"image": {"tag": "1"}}, "'/image': got object, want string"),
        ({"url": "portal.test"}, "Set url to an address with no path"),
        ({"url": f"{URL}/gpus"}, "Set url to an address with no path"),
        ({"ingres": {"enabled": True}}, "'ingres' not allowed"),
        ({"ingress": {"enabled": True}}, "An Ingress needs a host name"),
        ({"url": "http://portal.test", "ingress": {"tlsSecret": "tls"}}, "url must start with https://"),
        ({"jobs": {"namespace": "default"}}, "cannot be the portal's own"),
        ({"jobs": {"podSecurity": "none"}}, "must be one of 'restricted', 'baseline', 'privileged'"),
        ({"replicas": 2}, "must be ReadWriteMany"),
        (
            {"settings": {"GPUPORTAL_SECRET_KEY": "hunter2"}},
            "Put GPUPORTAL_SECRET_KEY in the Secret gpuportal",
        ),
        ({"settings": {"GPUPORTAL_URL": URL}}, "Set url instead"),
        ({"settings": {"GPUPORTAL_DEMO": True}}, "It would let anyone sign in"),
    ],
)
def test_a_wrong_value_is_named(tmp_path, values, said):
    result = helm(tmp_path, "template", CHART, values={"image": IMAGE} | values)
    assert result.returncode == 1
    assert said in result.stderr
    assert "hunter2" not in result.stderr


def test_settings_reach_the_portal_as_they_were_written(tmp_path):
    settings = {"COUNT": 1_000_000, "OFF": False, "NONE": 0, "TEXT": 'Lab "A": <$(DATABASE_URL)>'}
    pod = rendered(tmp_path, settings=settings)["Deployment"]["spec"]["template"]["spec"]
    for container in pod["initContainers"] + pod["containers"]:
        given = {variable["name"]: variable.get("value") for variable in container["env"]}
        assert [given[name] for name in settings] == ["1000000", "false", "0", 'Lab "A": <$$(DATABASE_URL)>']


def test_it_runs_what_compose_does_and_makes_the_shipped_namespace_and_no_secret(tmp_path):
    objects = rendered(tmp_path)
    pod = objects["Deployment"]["spec"]["template"]["spec"]
    services = yaml.safe_load((ROOT / "deploy" / "compose.yaml").read_text())["services"]
    commands = {name: service["command"] for name, service in services.items() if "build" in service}
    commands["web"] += ["--workers", "4"]
    assert {each["name"]: each["args"] for each in pod["initContainers"] + pod["containers"]} == commands

    shipped = next(yaml.safe_load_all((DEPLOY / "govern.yaml").read_text()))["metadata"]
    assert objects["Namespace"]["metadata"]["name"] == shipped["name"]
    assert objects["Namespace"]["metadata"]["labels"].items() >= shipped["labels"].items()
    assert "Secret" not in objects


def test_its_account_may_do_exactly_what_the_shipped_one_may(release):
    plane, shipped = release.plane, "system:serviceaccount:gpuportal:gpuportal"
    exporters = Release(plane).namespace
    plane.kubectl("apply", f"--namespace={exporters}", "-f", DEPLOY / "telemetry.yaml")
    release.install(telemetry={"namespace": exporters})
    governing = yaml.safe_load_all((DEPLOY / "govern.yaml").read_text())
    places = [exporters, *(each["metadata"]["namespace"] for each in governing if each["kind"] == "Role")]
    for namespace in (*places, release.namespace):
        assert rights_of(plane, release.account, namespace) == rights_of(plane, shipped, namespace)
    watching = rights_of(plane, release.account, release.namespace)
    assert "nodes [] [] [list watch]" in watching

    release.install(jobs={"govern": False})
    for namespace in places:
        assert rights_of(plane, release.account, namespace) == watching


def test_the_notes_ask_for_what_is_missing_and_a_secret_without_its_key_is_refused(release):
    notes = release.install()
    assert "create secret generic gpuportal" in notes
    assert "create configmap gpuportal-accounts" in notes
    assert "port-forward service/gpuportal 8000:http" in notes
    (link,) = (word.rstrip(",") for word in notes.split() if word.startswith("http://"))
    assert resolve(urlsplit(link).path).url_name == "add-cluster"

    release.make_secret(**KEYS | {"GPUPORTAL_SECRET_KEY": "\n"})
    assert "The Secret gpuportal has no GPUPORTAL_SECRET_KEY" in release.try_to_install().stderr

    release.kubectl("patch", "secret", "gpuportal", "--patch", json.dumps({"stringData": KEYS}))
    assert "create secret" not in release.install()


def test_with_the_guides_values_and_all_others_its_pods_are_admitted(release):
    guide = Path(ROOT, "docs", "guides", "helm.md").read_text()
    values = yaml.safe_load(guide.split("```yaml\n")[1].split("```")[0])
    release.install(
        **values,
        replicas=2,
        persistence={"accessMode": "ReadWriteMany", "storageClass": "nfs", "size": "1Ti"},
        networkPolicy={"from": [{"namespaceSelector": {"matchLabels": {"role": "ingress"}}}]},
        service={"type": "NodePort", "port": 8080, "annotations": {"a": "b"}},
        imagePullSecrets=[{"name": "login"}],
        podAnnotations={"a": "b"},
        priorityClassName="system-cluster-critical",
        nodeSelector={"rack": "none"},
        tolerations=[{"operator": "Exists"}],
        extraVolumes=[{"name": "other", "secret": {"secretName": "other"}}],
        extraVolumeMounts=[{"name": "other", "mountPath": "/etc/other"}],
    )

    pods = wait_for(lambda: len(release.pods()) == 2 and release.pods())
    labels, (rule,) = pods[0]["metadata"]["labels"], release.get("ingress")["spec"]["rules"]
    service = release.get("service")["spec"]
    assert rule["host"] == urlsplit(values["url"]).hostname
    assert rule["http"]["paths"][0]["backend"]["service"]["port"] == {"name": service["ports"][0]["name"]}
    assert service["selector"].items() <= labels.items()
    assert release.get("networkpolicy")["spec"]["podSelector"]["matchLabels"].items() <= labels.items()
    with_token = [
        container["name"]
        for container in pods[0]["spec"]["initContainers"] + pods[0]["spec"]["containers"]
        if any("serviceaccount" in mount["mountPath"] for mount in container["volumeMounts"])
    ]
    assert with_token == ["web", "dispatcher", "worker"]


def test_uninstalling_keeps_the_key_the_data_and_the_jobs_and_installing_takes_them_up_again(release):
    jobs = {"namespace": f"{release.namespace}-jobs"}
    kept = [("secret",), ("persistentvolumeclaim",), ("namespace", jobs["namespace"])]

    def identities():
        found = [release.get(*each)["metadata"] for each in kept]
        return [(each["uid"], each.get("deletionTimestamp")) for each in found]

    release.make_secret(**KEYS)
    release.install(jobs=jobs)
    before = identities()
    release.uninstall()

    assert identities() == before
    left = release.kubectl("get", "clusterroles,clusterrolebindings,roles,rolebindings", "-A", "-o", "name")
    assert release.namespace not in left
    assert [release.get(kind) for kind in ("deployment", "service", "serviceaccount")] == [None] * 3

    release.install(jobs=jobs)
    assert identities() == before
