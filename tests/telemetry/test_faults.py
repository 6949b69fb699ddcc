"""Which signals drain a node."""

import pytest

from scheduling.models import Node
from scheduling.services.repairs.nodes import resume_node
from tests.lab import news


def drain_reason():
    node = Node.objects.get(name="n1")
    return node.drain_reason if node.drained_at else None


@pytest.mark.parametrize(
    ("signal", "reason"),
    [
        ({"lost": True, "uuid": ""}, "lost"),
        ({"xids": (13, 79)}, "Xid 79, fell off the bus"),
        ({"last_xid": 48}, "Xid 48"),
        ({"ecc_uncorrected": 1}, "uncorrectable ECC"),
        ({"remap_failed": True}, "could not be remapped"),
    ],
)
def test_a_hardware_fault_drains_its_node(collector, signal, reason):
    collector.see()
    collector.see(None, **signal)
    assert "GPU 0 of n1" in drain_reason()
    assert reason in drain_reason()


def test_an_applications_xid_or_a_corrected_error_drains_nothing(collector):
    collector.see(
        None, xids=(13, 31, 43, 45, 63), last_xid=31, ecc_corrected=900, ecc_uncorrected=0, rows_remapped=2
    )
    assert drain_reason() is None


def test_a_resumed_node_is_drained_again_only_by_a_new_error(lab, collector):
    collector.see()
    collector.see(ecc_uncorrected=2, last_xid=48)
    resume_node(actor=lab.on_call, node=Node.objects.get(name="n1"))
    collector.see()  # unknown for a moment
    collector.see(ecc_uncorrected=2, last_xid=48)
    assert drain_reason() is None
    collector.see(ecc_uncorrected=0)
    collector.see(ecc_uncorrected=2)
    assert "ECC" in drain_reason()


def test_what_a_gpu_had_counted_before_the_first_look_is_no_fault(collector):
    collector.see(ecc_uncorrected=2, last_xid=48)
    collector.see(ecc_uncorrected=2, last_xid=48)
    assert Node.objects.get(name="n1").faults == {}


def test_a_count_that_keeps_rising_is_told_once(lab, collector):
    for count in range(4):
        collector.see(ecc_uncorrected=count)
    assert news(lab.on_call) == ["GPU 0 of n1: uncorrectable ECC errors. The node is draining."]
