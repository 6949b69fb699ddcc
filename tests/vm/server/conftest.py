import pytest

from tests.vm.server.backend_server import Server
from tests.vm.server.hardware import SharedServer


@pytest.fixture(scope="package")
def machine(tmp_path_factory):
    with SharedServer(tmp_path_factory.mktemp("server")) as machine:
        machine.equip()
        yield machine


@pytest.fixture(scope="module")
def server(machine):
    server = Server(machine)
    server.start_backend()
    yield server
    machine.run("systemctl stop backend")


@pytest.fixture
def gpus(server):
    cluster = server.cluster()
    yield cluster
    cluster.kill_all()


@pytest.fixture
def cluster(server):
    """On virtual nodes."""
    cluster = server.cluster(virtual_nodes=2, virtual_gpus=2)
    yield cluster
    cluster.kill_all()
