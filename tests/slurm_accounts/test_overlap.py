"""Partitions that share nodes, and pointing a cluster at another partition."""

from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from gpuportal.core.errors import Conflict, Refused
from gpuportal.server.doctor import examine
from scheduling.models import Cluster
from scheduling.services import clusters


@pytest.fixture
def gpu(lab, slurmdbd):
    slurmdbd.nodes += ["governed|n1|gpu:h100:8", "apart|n3|gpu:h100:8"]
    return lab.add_cluster("gpu", "slurm", governed=False, partition="gpu", slurm_conf=slurmdbd.conf)


@pytest.fixture
def apply(tmp_path):
    def apply(name, options):
        file = tmp_path / "lab.yaml"
        file.write_text(
            f"pools:\n h100:\n  clusters:\n   {name}:\n    backend: slurm\n    options: {options}"
        )
        printed = StringIO()
        try:
            call_command("apply", file, "--yes", stdout=printed)
        except CommandError as error:
            printed.write(str(error))
        return printed.getvalue()

    return apply


def test_every_route_refuses_a_second_cluster_on_the_same_nodes(lab, gpu, slurmdbd, browse, api, apply):
    options = {"partition": "governed", "slurm_conf": slurmdbd.conf}
    new, client = {"name": "second", "pool": "h100"}, api(lab.director)
    connection = {"backend": "slurm", "options": options}
    for answer in (
        browse(lab.director).post("/new-cluster/slurm/", new | options | {"governed": "False"}).text,
        client.post("/api/v1/clusters/", new | connection, format="json").text,
        client.post("/api/v1/clusters/check-connection/", connection, format="json").text,
        apply("second", options),
    ):
        assert "To use governed instead, change the partition of the cluster gpu" in answer
    assert Cluster.objects.count() == 2


def test_the_lab_file_moves_a_cluster_and_takes_a_list_of_accounts(gpu, cluster, apply):
    del cluster.nodes["n2"]
    apply("gpu", "{partition: governed, accounts: [chat, vision]}")
    gpu.refresh_from_db()
    assert (gpu.options["partition"], gpu.governed_accounts) == ("governed", ["chat", "vision"])
    assert dict(gpu.nodes.values_list("name", "installed_gpus")) == {"n1": 8, "n2": 0}


@pytest.mark.parametrize(("partition", "message"), [("governed", "shares nodes"), ("gpu", "already in")])
def test_a_cluster_cannot_move_onto_anothers_nodes(lab, gpu, slurmdbd, partition, message):
    apart = lab.add_cluster("apart", "slurm", governed=False, partition="apart", slurm_conf=slurmdbd.conf)
    with pytest.raises(Refused, match=message):
        clusters.change_cluster(actor=lab.director, cluster=apart, options={"partition": partition})


def test_a_governed_partition_is_handed_back_before_it_is_left(lab, gpu):
    gpu = clusters.change_cluster(actor=lab.director, cluster=gpu, governed=True)
    with pytest.raises(Conflict, match="hand-back gpu"):
        clusters.change_cluster(actor=lab.director, cluster=gpu, options={"partition": "governed"})


def test_doctor_names_an_overlap_that_came_later(lab, gpu, slurmdbd):
    lab.add_cluster("apart", "slurm", partition="apart", slurm_conf=slurmdbd.conf)
    slurmdbd.nodes += ["apart|n2|gpu:h100:8"]
    found = [(subject, each.severity) for subject, each in examine() if "such as n2" in each.text]
    assert found == [("cluster apart", "problem"), ("cluster gpu", "problem")]
