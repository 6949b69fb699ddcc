"""The Kubernetes backend's options, and what it can do."""

from pathlib import Path

from scheduling.backends.kind import BackendKind, BadOption, Fixed, Option, Options, Site, path_option

from . import options as backend_options
from .backend import KubernetesBackend
from .names import gang_name
from .runs.template import Template

# That of deploy/kubernetes/govern.yaml.
USUAL_NAMESPACE = "gpuportal-jobs"


def _connect(site: Site, options: Options) -> KubernetesBackend:
    return KubernetesBackend(state_dir=site.state_dir, install_id=site.cluster_key, **options)


def _check_options(options: Options) -> Options:
    if options["in_cluster"] and options["kubeconfig"]:
        raise BadOption("kubeconfig", "Leave the kubeconfig empty to use the portal's service account.")
    if not options["in_cluster"] and not options["kubeconfig"]:
        raise BadOption("kubeconfig", "Name a kubeconfig file, or choose the portal's service account.")
    return {**options, "namespace": options["namespace"] or USUAL_NAMESPACE}


def _place_of_saves(options: Options) -> object:
    """Two pools' templates may differ in much, such as tolerations, and still mount the same volume."""
    full = backend_options.Options(state_dir=Path(), install_id="", **options)
    template = Template.parse_or_empty(full)
    mounts = [template.mount_at(full.jobs_dir), template.volume_at(full.jobs_dir)] if full.jobs_dir else []
    return full.in_cluster, full.kubeconfig, full.namespace, full.jobs_dir, mounts


KIND = BackendKind(
    name="kubernetes",
    label="Kubernetes",
    one_cluster="a Kubernetes cluster",
    connect=_connect,
    options=[
        Option(
            "in_cluster",
            label="Use the portal's service account",
            help="Yes if the Helm chart installed the portal in this very cluster.",
            is_yes_or_no=True,
            names_the_gpus=True,
        ),
        path_option(
            "kubeconfig",
            label="Kubeconfig file",
            help="Needed otherwise. Its path on the portal's machine.",
            names_the_gpus=True,
        ),
        # It says where runs are, and not which GPUs there are.
        Option(
            "namespace",
            help="For jobs' Pods. To watch, it need not exist yet.",
            initial=USUAL_NAMESPACE,
            pattern=r"[a-z0-9]([-a-z0-9]*[a-z0-9])?",
            refusal="That is not a namespace.",
            fixed=Fixed.AFTER_FIRST_RUN,
        ),
        Option("node_selector", help="Such as nvidia.com/gpu.product=NVIDIA-H100.", names_the_gpus=True),
        path_option(
            "jobs_dir",
            label="Folder for jobs' files",
            help="Inside Pods, on a volume from the template. Without it, checkpoints do not outlive a run.",
        ),
        Option(
            "public_server",
            label="API server for researchers",
            help="Where their kubectl reaches it, for sessions. By default, the kubeconfig's. With the "
            "portal's service account, sessions need it.",
            pattern=r"https://[\w.:/\[\]-]+",
            refusal="Give an address that starts with https://.",
        ),
        Option(
            "gpu_resource",
            label="GPU resource",
            initial="nvidia.com/gpu",
            pattern=r"[\w./-]+",
            refusal="That is not a resource.",
        ),
        Option(
            "switch_label",
            help="A node's label that names its switch group.",
            pattern=r"[\w./-]+",
            refusal="That is not a label.",
        ),
        Option(
            "pod_template",
            help="YAML for volumes, tolerations and the like. deploy/kubernetes has an example.",
            is_long=True,
            is_private=True,
        ),
    ],
    check_options=_check_options,
    runs_images=True,
    place_of_saves=_place_of_saves,
    has_sessions=True,
    shell_tool="kubectl",
    shells_outlive_connections=True,
    pod_of_run=lambda options, key: f"{options.get('namespace')}/{gang_name(key)}",
)
