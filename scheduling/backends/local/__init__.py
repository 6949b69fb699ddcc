"""Runs jobs as processes on this machine. See docs/local-backend.md."""

from .backend import LocalBackend
from .gpus import find_gpus

__all__ = ["LocalBackend", "find_gpus"]
