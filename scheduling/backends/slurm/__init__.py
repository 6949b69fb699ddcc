"""Runs jobs through Slurm, and governs those that people submit to it. See docs/guides/slurm.md."""

from .backend import SlurmBackend
from .kind import KIND

__all__ = ["KIND", "SlurmBackend"]
