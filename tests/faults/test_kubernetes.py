"""Faults of the portal and of Kubernetes, in a portal with PostgreSQL and Redis that governs a cluster."""

import pytest

from tests.faults import kubernetes_faults
from tests.faults.engines.kubernetes import KubernetesEngine
from tests.faults.test_embedded import *  # noqa: F403

pytestmark = [pytest.mark.faults, pytest.mark.kubernetes]
EMBEDDED = False
ENGINE = KubernetesEngine


def choose_faults(chance, *, count, short, embedded):
    if count:
        return kubernetes_faults.at_random(chance, count)
    return kubernetes_faults.short_set(chance) if short else kubernetes_faults.each_kind()
