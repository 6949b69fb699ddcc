"""Each backend's options. The form for a cluster shows these, and the API's input is checked by them too."""

from collections.abc import Mapping
from typing import Any

from django import forms
from django.core.validators import RegexValidator

from gpuportal.core.errors import Refused

from .backends.slurm.backend import DEFAULT_JOBS_DIR
from .models import Cluster

MOST_VIRTUAL_NODES = 64
MOST_VIRTUAL_GPUS_PER_NODE = 16
_CODE = {"class": "code", "spellcheck": "false"}


def _text(pattern: str, message: str, **options: Any) -> forms.CharField:
    validators = [RegexValidator(rf"\A(?:{pattern})\Z", message)]
    return forms.CharField(max_length=1000, validators=validators, widget=forms.TextInput(_CODE), **options)


def _path(**options: Any) -> forms.CharField:
    return _text(r"/[^\n:]*", "Give the full path, starting with /.", **options)


class LocalOptions(forms.Form):
    virtual_nodes = forms.IntegerField(
        required=False,
        min_value=0,
        max_value=MOST_VIRTUAL_NODES,
        help_text="Leave it empty for this machine's real GPUs.",
        error_messages={"max_value": f"There can be up to {MOST_VIRTUAL_NODES} virtual nodes."},
    )
    virtual_gpus = forms.IntegerField(label="Virtual GPUs on each", required=False)

    def clean(self) -> dict[str, Any]:
        if not self.cleaned_data.get("virtual_nodes"):
            return {}
        if not 1 <= (self.cleaned_data.get("virtual_gpus") or 0) <= MOST_VIRTUAL_GPUS_PER_NODE:
            self.add_error("virtual_gpus", f"A virtual node has 1 to {MOST_VIRTUAL_GPUS_PER_NODE} GPUs.")
        return self.cleaned_data


class SlurmOptions(forms.Form):
    partition = _text(r"\w[\w.-]*", "That is not the name of one partition.")
    slurm_conf = _path(
        label="Slurm's settings", initial="/etc/slurm/slurm.conf", help_text="On the portal's machine."
    )
    bin_dir = _path(label="Folder of Slurm's commands", required=False, help_text="Unless it is /usr/bin.")
    jobs_dir = _text(
        r"~/[^\n]+|/[^\n]*\{user\}[^\n]*",
        "Start with ~/, or give a full path with {user} in it, so that each owner has a folder of their own.",
        label="Folder for jobs' files",
        required=False,
        initial=DEFAULT_JOBS_DIR,
        help_text="Shared by the nodes and the portal's machine. {user} stands for the owner's Unix account.",
    )


class KubernetesOptions(forms.Form):
    kubeconfig = _path(
        label="Kubeconfig file", help_text="On the portal's machine. No other credentials are used."
    )
    namespace = _text(
        r"[a-z0-9]([-a-z0-9]*[a-z0-9])?",
        "That is not a namespace.",
        initial="gpuportal-jobs",
        help_text="For jobs' Pods. To watch, it need not exist yet.",
    )
    node_selector = _text(".*", "", required=False, help_text="Such as nvidia.com/gpu.product=NVIDIA-H100.")
    jobs_dir = _path(
        label="Folder for jobs' files",
        required=False,
        help_text="Inside Pods, on a volume from the template. Without it, checkpoints do not outlive a run.",
    )
    gpu_resource = _text(
        r"[\w./-]+", "That is not a resource.", label="GPU resource", required=False, initial="nvidia.com/gpu"
    )
    switch_label = _text(
        r"[\w./-]+",
        "That is not a label.",
        required=False,
        help_text="A node's label that names its switch group.",
    )
    pod_template = forms.CharField(
        required=False,
        max_length=65_536,
        widget=forms.Textarea(_CODE | {"rows": 8}),
        help_text="YAML for volumes, tolerations and the like. deploy/kubernetes has an example.",
    )


OPTIONS: dict[str, type[forms.Form]] = {
    Cluster.Backend.LOCAL: LocalOptions,
    Cluster.Backend.SLURM: SlurmOptions,
    Cluster.Backend.KUBERNETES: KubernetesOptions,
}
# The options that say which GPUs a cluster is. Runs and nodes refer to those, so they never change.
IDENTITY: dict[str, tuple[str, ...]] = {
    Cluster.Backend.LOCAL: ("virtual_nodes", "virtual_gpus"),
    Cluster.Backend.SLURM: ("partition",),
    Cluster.Backend.KUBERNETES: ("namespace",),
}


def checked_options(backend: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """Without the empty ones, which are left to the backend's defaults."""
    if backend not in OPTIONS:
        raise Refused(f"The backend is one of {', '.join(OPTIONS)}.", field="backend")
    form = OPTIONS[backend](options)
    if unknown := sorted(options.keys() - form.fields.keys()):
        raise Refused(f"A {backend} cluster has no option named {unknown[0][:40]}.", field="options")
    if not form.is_valid():
        name, messages = next(iter(form.errors.items()))
        raise Refused(str(messages[0]), field=name)
    return {name: value for name, value in form.cleaned_data.items() if value}
