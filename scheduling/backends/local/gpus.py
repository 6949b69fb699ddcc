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
    recorded = roster.read_text() if roster.exists() else "[]"
    gpus = _numbered(devices, known=[GpuReport(*entry) for entry in json.loads(recorded)])
    current = json.dumps([(gpu.index, gpu.uuid, gpu.model) for gpu in gpus])
    if current != recorded:
        replace_file(roster, current)
    return gpus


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
        by_index[index] = GpuReport(index, device.uuid, device.model, healthy=device.healthy)

    for device in devices:
        if not device.uuid and device.index not in by_index:
            by_index[device.index] = GpuReport(device.index, f"LOST-{device.index}", "Unknown", healthy=False)
    return [by_index[index] for index in sorted(by_index)]
