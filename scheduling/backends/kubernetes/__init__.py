"""Runs jobs as Pods of a Kubernetes cluster. See docs/kubernetes.md."""

from .backend import KubernetesBackend

__all__ = ["KubernetesBackend"]
