"""Which signals mean that the hardware is at fault."""

from collections.abc import Iterator

from metrics.collector.batch import GpuSample
from metrics.models.watches import GpuWatch
from scheduling.services.repairs.faults import LOST

# Every other Xid drains nothing. Most are an application's (13, 31, 43, 45), or tell of something that
# the GPU has already put right (63, 92).
HARDWARE_XIDS = {
    48: "double-bit ECC error",
    62: "internal micro-controller halt",
    64: "row remapping failed",
    74: "NVLink error",
    79: "fell off the bus",
    94: "contained memory error",
    95: "uncontained memory error",
    119: "GSP timeout",
    120: "GSP error",
    140: "unrecovered ECC error",
    143: "initialization failed",
}


def first_watch(gpu: GpuSample) -> GpuWatch:
    """What a GPU had counted before the portal first looked can be months old, and is no news."""
    return GpuWatch(ecc_uncorrected=gpu.ecc_uncorrected or 0, last_xid=gpu.last_xid or 0)


def new_faults(gpu: GpuSample, before: GpuWatch) -> Iterator[str]:
    """A counter is a fault when it moves, so that a node that on-call has resumed stays in service.

    A fault that comes again has the same words, by which it is known not to be news.
    """
    if gpu.lost:
        yield LOST
    xids = set(gpu.xids) | ({gpu.last_xid} if gpu.last_xid and gpu.last_xid != before.last_xid else set())
    for xid in sorted(xids & HARDWARE_XIDS.keys()):
        yield f"Xid {xid}, {HARDWARE_XIDS[xid]}"
    # A count that fell has been reset since, and so is of new errors too.
    if gpu.ecc_uncorrected and gpu.ecc_uncorrected != before.ecc_uncorrected:
        yield "uncorrectable ECC errors"
    if gpu.remap_failed and not before.remap_failed:
        yield "a row of its memory could not be remapped"


def remember_counters(gpu: GpuSample, watch: GpuWatch) -> None:
    """An unknown reading resets nothing."""
    if gpu.ecc_uncorrected is not None:
        watch.ecc_uncorrected = gpu.ecc_uncorrected
    if gpu.last_xid is not None:
        watch.last_xid = gpu.last_xid
    if gpu.remap_failed is not None:
        watch.remap_failed = gpu.remap_failed
