"""Every kind of backend. A new one is a module with a `BackendKind`, and a line here."""

from . import kubernetes, local, slurm
from .kind import BackendKind

KINDS: dict[str, BackendKind] = {
    kind.name: kind
    for kind in (
        local.KIND,
        slurm.KIND,
        kubernetes.KIND,
    )
}


def choices() -> list[tuple[str, str]]:
    return [(kind.name, kind.label) for kind in KINDS.values()]


def on_portal_host() -> list[str]:
    return [kind.name for kind in KINDS.values() if kind.is_on_portal_host]


def where_portal_picks_gpus() -> list[str]:
    return [kind.name for kind in KINDS.values() if kind.portal_picks_gpus]
