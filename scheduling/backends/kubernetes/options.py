"""What an administrator sets for a cluster, and what the portal adds."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class Options:
    # A private folder directly inside the portal's data folder.
    state_dir: Path
    # Tells this portal's Pods from those of another in the same namespace.
    install_id: str
    # Exactly one of these says how to reach the cluster. Neither stands in for the other.
    kubeconfig: str = ""
    in_cluster: bool = False
    # Where researchers' kubectl reaches the API server, if not where the portal does.
    public_server: str = ""
    namespace: str
    node_selector: str = ""
    pod_template: str = ""
    # A path inside Pods, on a volume from the template.
    jobs_dir: str = ""
    gpu_resource: str = "nvidia.com/gpu"
    # The node label that names its switch.
    switch_label: str = ""
