"""Asks NVIDIA's driver, through pynvml, what GPUs there are and who computes on them."""

import _ctypes
import contextlib
import threading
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

# So that no thread is in the library when another unloads it.
_in_use = threading.Lock()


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
    # Why it cannot be read, if that is no fault of the GPU's.
    unreadable: str = ""
    # Its place on the PCI bus, if CUDA is sure to count it as one device.
    bus_id: str = ""
    # The N of its /dev/nvidiaN, which need not be its index.
    minor: int | None = None


def open_driver() -> None:
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError as error:
        if error.value == pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH:
            _unload_library()
        raise


def _unload_library() -> None:
    """pynvml keeps the library that it first loaded, which an upgraded driver would refuse for ever."""
    library, pynvml.nvmlLib = pynvml.nvmlLib, None
    pynvml._nvmlGetFunctionPointer_cache.clear()
    _ctypes.dlclose(library._handle)


def read_devices() -> list[Device]:
    with _in_use, _driver():
        return [_read_device(index) for index in range(pynvml.nvmlDeviceGetCount())]


@contextlib.contextmanager
def _driver() -> Iterator[None]:
    try:
        # Not kept open between calls, because an open handle stops an administrator from resetting a GPU.
        open_driver()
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
        pids, bus_id, minor = _compute_pids(handle), _bus_id(handle), _minor(handle)
        return Device(index, uuid, model, healthy=True, pids=pids, bus_id=bus_id, minor=minor)
    except pynvml.NVMLError as error:
        if error.value in GPU_FAULTS:
            return Device(index, uuid, model, healthy=False)
        return Device(index, uuid, model, healthy=True, unreadable=str(error))


def _bus_id(handle: object) -> str:
    # A GPU that has no MIG says so with an error.
    with contextlib.suppress(pynvml.NVMLError):
        if pynvml.nvmlDeviceGetMigMode(handle)[0] == pynvml.NVML_DEVICE_MIG_ENABLE:
            return ""
    with contextlib.suppress(pynvml.NVMLError):
        return pynvml.nvmlDeviceGetPciInfo(handle).busId
    return ""


def _minor(handle: object) -> int | None:
    with contextlib.suppress(pynvml.NVMLError):  # under WSL, a GPU has none
        return pynvml.nvmlDeviceGetMinorNumber(handle)
    return None


def _compute_pids(handle: object) -> frozenset[int]:
    try:
        return frozenset(process.pid for process in pynvml.nvmlDeviceGetComputeRunningProcesses(handle))
    except pynvml.NVMLError as error:
        if error.value not in PROCESSES_HIDDEN:
            raise
        return frozenset()
