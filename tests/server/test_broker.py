import subprocess
import sys

import pytest
from kombu import Connection

from tests.portal_process import ROOT

CONNECT = """
import sys
from kombu import Connection
options = {"folder": sys.argv[1], "polling_interval": 0.001}
connection = Connection(transport="gpuportal.server.broker:Transport", transport_options=options)
queue = connection.SimpleQueue("work", no_ack=True)
"""
# Messages are large, so that a receiver has time to come upon one that is half written.
SENDER = CONNECT + "for number in range(300): queue.put([f'{sys.argv[2]}-{number}', 'x' * 50_000])"
RECEIVER = CONNECT + "while name := queue.get(timeout=60).payload[0]: print(name)"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "queue"


@pytest.fixture
def connection(folder):
    with Connection(
        transport="gpuportal.server.broker:Transport", transport_options={"folder": folder}
    ) as connection:
        yield connection


def test_with_several_senders_and_receivers_each_message_arrives_once(connection, folder):
    def start(program, *arguments):
        command = [sys.executable, "-c", program, folder, *arguments]
        return subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)

    with start(RECEIVER) as first, start(RECEIVER) as second:
        for sender in [start(SENDER, name) for name in "abc"]:
            sender.communicate()
        for _ in (first, second):
            connection.SimpleQueue("work").put([""])
        received = first.communicate()[0].split() + second.communicate()[0].split()

    assert (first.returncode, second.returncode) == (0, 0)
    assert sorted(received) == sorted(f"{name}-{number}" for name in "abc" for number in range(300))
    assert list(folder.iterdir()) == []


def test_queues_are_separate_and_first_in_first_out(connection):
    dispatch, forecast = connection.SimpleQueue("dispatch"), connection.SimpleQueue("forecast")
    for number in range(3):
        dispatch.put(number)
        forecast.put(number)

    assert forecast.clear() == 3
    assert dispatch.qsize() == 3
    assert [dispatch.get_nowait().payload for _ in range(3)] == [0, 1, 2]


def test_a_damaged_message_is_dropped(connection, folder):
    queue = connection.SimpleQueue("work")
    queue.put("whole")
    (folder / "0_cut.work.msg").write_text('{"bo')

    assert queue.get_nowait().payload == "whole"
    assert list(folder.iterdir()) == []
