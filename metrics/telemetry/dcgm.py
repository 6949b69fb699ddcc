"""Reads what dcgm-exporter serves, in Prometheus's text format."""

import re
from collections import defaultdict
from contextlib import suppress
from functools import cache

from metrics.collector.batch import MOST_GPUS, GpuSample

from .faults import HARDWARE_XIDS
from .readings import STALE_AFTER_S

# Each figure's field, and its highest believable value. DCGM says "unknown" with a huge number.
FIELDS = {
    "GPU_UTIL": ("utilization", 100),
    "FB_USED": ("memory_used_mb", 10**8),
    "FB_FREE": ("memory_total_mb", 10**8),
    "POWER_USAGE": ("power_w", 10**5),
    "GPU_TEMP": ("temperature_c", 300),
    "ECC_SBE_VOL_TOTAL": ("ecc_corrected", 10**9),
    "ECC_DBE_VOL_TOTAL": ("ecc_uncorrected", 10**9),
    "CORRECTABLE_REMAPPED_ROWS": ("rows_remapped", 10**9),
    "UNCORRECTABLE_REMAPPED_ROWS": ("rows_remapped", 10**9),
    "ROW_REMAP_FAILURE": ("remap_failed", 1),
    "XID_ERRORS": ("last_xid", 9999),
}
# A general parser would read every line's labels. Here most lines are not wanted, and the rest repeat them.
LINE = re.compile(rf"^DCGM_FI_DEV_({'|'.join(FIELDS)})\{{(.*)\}} (\S+)(?: (\d{{1,15}}))?\r?$", re.MULTILINE)
LABEL = re.compile(r'\b(\w+)="((?:[^"\\]|\\.)*)"')


class _Device:
    def __init__(self) -> None:
        self.values: dict[str, set[int]] = defaultdict(set)
        self.pods: set[str] = set()
        self.uuid, self.is_mig = "", False
        self.minor: int | None = None

    def sample(self, index: int) -> GpuSample:
        # Shared between pods, it is nobody's in particular.
        gpu = GpuSample(index, uuid=self.uuid, pod=min(self.pods) if len(self.pods) == 1 else "")
        gpu.minor = self.minor
        for name, values in self.values.items():
            field = FIELDS[name][0]
            setattr(gpu, field, (getattr(gpu, field) or 0) + max(values))
        if xids := self.values.get("XID_ERRORS"):
            gpu.last_xid = max(xids & HARDWARE_XIDS.keys() or xids)
        if gpu.remap_failed is not None:
            gpu.remap_failed = bool(gpu.remap_failed)
        if gpu.memory_total_mb is not None:
            used = gpu.memory_used_mb
            gpu.memory_total_mb = None if used is None else gpu.memory_total_mb + used
        if self.is_mig:
            # Its lines are each of one part, and utilization there is absent or always 0.
            gpu.utilization = gpu.memory_used_mb = gpu.memory_total_mb = None
        return gpu


def parse(text: str, *, now: int) -> dict[str, list[GpuSample]]:
    """By host name, which is empty where the exporter gives none."""
    devices: dict[str, dict[int, _Device]] = defaultdict(lambda: defaultdict(_Device))

    @cache
    def device_of(label_text: str) -> _Device | None:
        labels = dict(LABEL.findall(label_text))
        if not re.fullmatch(r"[0-9]{1,2}", labels.get("gpu", "")) or int(labels["gpu"]) >= MOST_GPUS:
            return None
        device = devices[labels.get("Hostname") or labels.get("hostname", "")][int(labels["gpu"])]
        device.uuid = labels.get("UUID") or labels.get("uuid", "")
        if file_name := re.fullmatch(r"nvidia([0-9]{1,3})", labels.get("device", "")):
            device.minor = int(file_name[1])
        device.is_mig |= bool(labels.get("GPU_I_ID"))
        # Prometheus renames these two when it adds the exporter's own.
        prefix = "exported_" if "exported_pod" in labels else ""
        if pod := labels.get(f"{prefix}pod"):
            device.pods.add(re.sub(r"[^\w./-]", "", f"{labels.get(f'{prefix}namespace', '')}/{pod}")[:320])
        return device

    for name, label_text, number, milliseconds in LINE.findall(text):
        # Prometheus goes on serving a silent node's last values for minutes.
        if milliseconds and now - int(milliseconds) // 1000 > STALE_AFTER_S:
            continue
        if device := device_of(label_text):
            with suppress(ValueError):
                if 0 <= (value := float(number)) <= FIELDS[name][1]:
                    device.values[name].add(round(value))
    return {
        host: [device.sample(index) for index, device in sorted(by_index.items())]
        for host, by_index in devices.items()
    }
