"""Asks NVIDIA's driver, through pynvml, what GPUs there are and who computes on them."""

import contextlib
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

from scheduling.backends.protocol import BackendError

with warnings.catch_warnings():
    # The module is NVIDIA's own. The warning is about the package of the same name that installs it.
    warnings.filterwarnings("ignore", "The pynvml package is deprecated", FutureWarning)
    import pynvml

NO_DRIVER = {pynvml.NVML_ERROR_LIBRARY_NOT_FOUND, pynvml.NVML_ERROR_DRIVER_NOT_LOADED}
# What one broken GPU answers while the others still work.
GPU_FAULTS = {
    pynvml.NVML_ERROR_GPU_IS_LOST,
    pynvml.NVML_ERROR_RESET_REQUIRED,
    pynvml.NVML_ERROR_INSUFFICIENT_POWER,
    pynvml.NVML_ERROR_IRQ_ISSUE,
    pynvml.NVML_ERROR_UNKNOWN,
}
PROCESSES_HIDDEN = {pynvml.NVML_ERROR_NOT_SUPPORTED, pynvml.NVML_ERROR_NO_PERMISSION}


class NoDriver(BackendError):
    pass


@dataclass(frozen=True)
class Device:
    index: int
    # Both are empty for a GPU too broken to say who it is.
    uuid: str
    model: str
    healthy: bool
    pids: frozenset[int] = frozenset()


def read_devices() -> list[Device]:
    with _driver():
        return [_read_device(index) for index in range(pynvml.nvmlDeviceGetCount())]


@contextlib.contextmanager
def _driver() -> Iterator[None]:
    try:
        # Not kept open between calls, because an open handle stops an administrator from resetting a GPU.
        pynvml.nvmlInit()
        try:
            yield
        finally:
            pynvml.nvmlShutdown()
    except pynvml.NVMLError as error:
        kind = NoDriver if error.value in NO_DRIVER else BackendError
        raise kind(f"NVIDIA's driver did not answer: {error}") from error


def _read_device(index: int) -> Device:
    uuid = model = ""
    try:
        handle = pynvml.nvmlDeviceGetHandleByIndex(index)
        uuid, model = pynvml.nvmlDeviceGetUUID(handle), pynvml.nvmlDeviceGetName(handle)
        return Device(index, uuid, model, healthy=True, pids=_compute_pids(handle))
    except pynvml.NVMLError as error:
        if error.value not in GPU_FAULTS:
            raise
        return Device(index, uuid, model, healthy=False)


def _compute_pids(handle: object) -> frozenset[int]:
    try:
        return frozenset(process.pid for process in pynvml.nvmlDeviceGetComputeRunningProcesses(handle))
    except pynvml.NVMLError as error:
        if error.value not in PROCESSES_HIDDEN:
            raise
        return frozenset()
