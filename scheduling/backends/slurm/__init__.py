"""Runs jobs through Slurm, and governs those that people submit to it. See docs/slurm.md."""

from .backend import SlurmBackend

__all__ = ["SlurmBackend"]
