"""Runs jobs as Pods of a Kubernetes cluster. See docs/guides/kubernetes.md."""

from .backend import KubernetesBackend
from .kind import KIND

__all__ = ["KIND", "KubernetesBackend"]
