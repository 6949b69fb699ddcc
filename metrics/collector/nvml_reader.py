"""Reads this machine's GPUs through NVML."""

import logging
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import psutil

from scheduling.backends.local.nvml import GPU_FAULTS, pynvml

from .batch import MOST_GPUS, MOST_PROCESSES, MOST_XIDS, GpuSample, Process, is_valid

logger = logging.getLogger(__name__)

MEBIBYTE = 2**20
# A broken GPU can raise events faster than they are read.
MOST_EVENTS = 1000


class NvmlReader:
    """Keeps the driver open between reads, because it tells of an Xid only those who were listening."""

    def __init__(self) -> None:
        self._is_open = False
        self._events: Any = None
        # A lost GPU cannot say who it is.
        self._uuids: dict[int, str] = {}

    def read(self) -> list[GpuSample]:
        """Raises NVMLError if the driver does not answer. The next read opens it again."""
        try:
            if not self._is_open:
                self._open()
            xids = self._take_xids()
            gpus = [self._read_gpu(index) for index in range(min(pynvml.nvmlDeviceGetCount(), MOST_GPUS))]
        except pynvml.NVMLError:
            self.close()
            raise
        for gpu in gpus:
            gpu.xids = tuple(sorted(xid for xid in xids[gpu.uuid] if is_valid("xids", [xid])))[-MOST_XIDS:]
        return gpus

    def close(self) -> None:
        if self._events:
            _ask(pynvml.nvmlEventSetFree, self._events)
        if self._is_open:
            _ask(pynvml.nvmlShutdown)
        self._is_open, self._events = False, None

    def _open(self) -> None:
        pynvml.nvmlInit()
        self._is_open, self._events = True, _ask(pynvml.nvmlEventSetCreate)
        for index in range(pynvml.nvmlDeviceGetCount()):
            try:
                handle = pynvml.nvmlDeviceGetHandleByIndex(index)
                self._uuids[index] = pynvml.nvmlDeviceGetUUID(handle)
                pynvml.nvmlDeviceRegisterEvents(handle, pynvml.nvmlEventTypeXidCriticalError, self._events)
            except pynvml.NVMLError as error:
                logger.warning("Xids of GPU %s cannot be heard: %s", index, error)

    def _take_xids(self) -> dict[str, set[int]]:
        xids: dict[str, set[int]] = defaultdict(set)
        for _ in range(MOST_EVENTS if self._events else 0):
            # It raises Timeout when there are no more.
            if (event := _ask(pynvml.nvmlEventSetWait, self._events, 0)) is None:
                break
            if uuid := _ask(pynvml.nvmlDeviceGetUUID, event.device):
                xids[uuid].add(event.eventData)
        return xids

    def _read_gpu(self, index: int) -> GpuSample:
        try:
            handle = pynvml.nvmlDeviceGetHandleByIndex(index)
            self._uuids[index] = pynvml.nvmlDeviceGetUUID(handle)
            readings = _readings(handle)
        except pynvml.NVMLError as error:
            return GpuSample(index, uuid=self._uuids.get(index, ""), lost=error.value in GPU_FAULTS)
        # One absurd figure must not get the whole batch refused.
        valid = {name: value for name, value in readings.items() if is_valid(name, value)}
        return GpuSample(index, uuid=self._uuids[index], **valid)


def _readings(handle: object) -> dict[str, Any]:
    def ask(question: Callable[..., Any], *arguments: object) -> Any:
        try:
            return question(handle, *arguments)
        except pynvml.NVMLError as error:
            if error.value == pynvml.NVML_ERROR_GPU_IS_LOST:
                raise
            return None

    def ecc_errors(kind: int) -> int | None:
        return ask(pynvml.nvmlDeviceGetTotalEccErrors, kind, pynvml.NVML_VOLATILE_ECC)

    readings = {
        "minor": ask(pynvml.nvmlDeviceGetMinorNumber),
        "temperature_c": ask(pynvml.nvmlDeviceGetTemperature, pynvml.NVML_TEMPERATURE_GPU),
        "ecc_corrected": ecc_errors(pynvml.NVML_MEMORY_ERROR_TYPE_CORRECTED),
        "ecc_uncorrected": ecc_errors(pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED),
    }
    if (rates := ask(pynvml.nvmlDeviceGetUtilizationRates)) is not None:
        readings["utilization"] = rates.gpu
    # The first version counts what the driver reserves as used, but old drivers have no other.
    if memory := ask(pynvml.nvmlDeviceGetMemoryInfo, pynvml.nvmlMemory_v2) or ask(
        pynvml.nvmlDeviceGetMemoryInfo
    ):
        readings |= {"memory_used_mb": memory.used // MEBIBYTE, "memory_total_mb": memory.total // MEBIBYTE}
    if (milliwatts := ask(pynvml.nvmlDeviceGetPowerUsage)) is not None:
        readings["power_w"] = round(milliwatts / 1000)
    if rows := ask(pynvml.nvmlDeviceGetRemappedRows):
        corrected, uncorrected, pending, failed = rows
        readings |= {
            "rows_remapped": corrected + uncorrected,
            "remap_pending": bool(pending),
            "remap_failed": bool(failed),
        }
    if (processes := ask(pynvml.nvmlDeviceGetComputeRunningProcesses)) is not None:
        pids = sorted({process.pid for process in processes})
        readings["processes"] = [_process(pid) for pid in pids[:MOST_PROCESSES]]
    return readings


def _process(pid: int) -> Process:
    """Only the program's name is sent: a command line can hold secrets."""
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        return Process(pid, _printable(process.username()), _printable(process.name()))
    return Process(pid)


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else "?" for letter in text[:64])


def _ask(question: Callable[..., Any], *arguments: object) -> Any:
    with suppress(pynvml.NVMLError):
        return question(*arguments)
    return None
