"""The settings of the running controller."""

import re
from dataclasses import dataclass
from typing import Self

from scheduling.backends.protocol import BackendError

from .commands import Commands

DEFAULT_CRED_EXPIRE_S = 120


@dataclass(frozen=True)
class Config:
    values: dict[str, str]

    @classmethod
    def read(cls, commands: Commands) -> Self:
        text = commands.text("scontrol", "show", "config")
        values = dict(re.findall(r"^(\w+) += (.*)$", text, re.MULTILINE))
        if "SLURM_VERSION" not in values:
            raise BackendError("scontrol did not show the controller's settings.")
        return cls(values)

    def mentions(self, name: str, word: str) -> bool:
        return word.lower() in self.values.get(name, "").lower()

    @property
    def version(self) -> str:
        return self.values["SLURM_VERSION"]

    @property
    def release(self) -> tuple[int, ...]:
        """Such as (22, 5, 8)."""
        return tuple(map(int, re.findall(r"\d+", self.version)[:3]))

    @property
    def has_history(self) -> bool:
        return self.mentions("AccountingStorageType", "slurmdbd")

    @property
    def enforces_limits(self) -> bool:
        return self.mentions("AccountingStorageEnforce", "limits")

    @property
    def requeue_delay_s(self) -> int:
        """How long a requeued job cannot start."""
        delay = re.search(r"requeue_delay=(\d+)", self.values.get("SchedulerParameters", ""))
        setting = delay or re.search(r"cred_expire=(\d+)", self.values.get("AuthInfo", ""))
        return int(setting[1]) if setting else DEFAULT_CRED_EXPIRE_S

    @property
    def counts_memory(self) -> bool:
        return self.mentions("SelectTypeParameters", "memory")

    @property
    def remembers_jobs_s(self) -> int:
        """How long an ended job stays in the queue."""
        return self._seconds("MinJobAge")

    @property
    def waits_for_nodes_s(self) -> int:
        """How long a node is silent, at least, before Slurm sets it down."""
        return self._seconds("SlurmdTimeout")

    def _seconds(self, name: str) -> int:
        return int(self.values[name].split()[0])
