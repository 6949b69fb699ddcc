"""Reconciles a pool with its backends. Start reading at cycle.py."""

from .cycle import dispatch

__all__ = ["dispatch"]
