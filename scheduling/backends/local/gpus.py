"""This machine's GPUs, each under an index that it keeps when it or its neighbour is lost."""

import json
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

from scheduling.backends.protocol import GpuReport

from .nvml import Device, NoDriver, read_devices
from .supervisor.files import replace_file


def find_gpus() -> list[GpuReport]:
    """Empty without a driver or a GPU. A driver that is there but broken raises BackendError."""
    try:
        return _numbered(read_devices(), known=[])
    except NoDriver:
        return []


def take_roll_call(devices: Sequence[Device], roster: Path) -> list[GpuReport]:
    """Report the devices, and as unhealthy those on the roster that are gone. Keep the roster up to date."""
    known = read_roster(roster)
    gpus = _numbered(devices, known)
    if (current := _as_roster(gpus)) != _as_roster(known):
        replace_file(roster, current)
    return gpus


def read_roster(roster: Path) -> list[GpuReport]:
    return [GpuReport(*entry) for entry in json.loads(roster.read_text())] if roster.exists() else []


def cuda_indices(devices: Sequence[Device]) -> dict[str, str]:
    """By UUID, what CUDA calls each GPU under CUDA_DEVICE_ORDER=PCI_BUS_ID, if it can open only these.

    CUDA may leave out a GPU that is broken, closed to it or split by MIG, and number the rest anew. An index
    could then be another run's GPU, so none is given.
    """
    if not all(device.bus_id for device in devices):
        return {}
    in_order = sorted(devices, key=lambda device: device.bus_id)
    return {device.uuid: str(index) for index, device in enumerate(in_order)}


def _as_roster(gpus: Sequence[GpuReport]) -> str:
    return json.dumps([(gpu.index, gpu.uuid, gpu.model) for gpu in gpus])


def _numbered(devices: Sequence[Device], known: Sequence[GpuReport]) -> list[GpuReport]:
    # NVML renumbers the rest when a GPU is missing at boot, so a known UUID keeps the index that it had.
    index_of = {gpu.uuid: gpu.index for gpu in known}
    taken = {index_of[device.uuid] for device in devices if device.uuid in index_of}
    by_index = {gpu.index: replace(gpu, healthy=False) for gpu in known}

    for device in devices:
        if not device.uuid:
            continue
        index = index_of.get(device.uuid)
        if index is None:  # a new GPU, which may replace one that is gone
            index = next(free for free in count(device.index) if free not in taken)
            taken.add(index)
        by_index[index] = GpuReport(
            index, device.uuid, device.model, healthy=device.healthy, outside_holder=_unknown_holder(device)
        )

    for device in devices:
        if not device.uuid and device.unreadable:
            index = next(free for free in count(device.index) if free not in taken)
            taken.add(index)
            gpu = by_index.get(index) or GpuReport(index, f"UNREAD-{index}", "Unknown")
            by_index[index] = replace(gpu, healthy=True, outside_holder=_unknown_holder(device))
        elif not device.uuid and device.index not in by_index:
            by_index[device.index] = GpuReport(device.index, f"LOST-{device.index}", "Unknown", healthy=False)
    return [by_index[index] for index in sorted(by_index)]


def _unknown_holder(device: Device) -> str:
    """A GPU that cannot be read may be in use, so it is given to nobody."""
    return device.unreadable and f"unknown (the driver answers: {device.unreadable})"
