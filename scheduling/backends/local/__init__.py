"""Runs jobs as processes on this machine. See docs/guides/local-backend.md."""

from .backend import LocalBackend
from .gpus import find_gpus
from .kind import KIND

__all__ = ["KIND", "LocalBackend", "find_gpus"]
