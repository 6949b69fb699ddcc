"""From a file with `steps` to each step's options. The portal's page for such a file uses this too."""

from gpuportal.cli.errors import Failure
from gpuportal.client.connection import Json
from gpuportal.client.pipelines import PARENT_KEYS, handed_to, is_without_gpus, with_defaults

from .sweeps import values_of


def steps_of(terms: Json, winning: Json | None = None) -> dict[str, Json]:
    """Keys beside `steps` are each step's defaults, and `winning` goes over a step's own.

    A step without GPUs stays without, since it would otherwise cost hours.
    """
    winning = winning or {}
    over = {key: value for key, value in winning.items() if key not in ("name", *PARENT_KEYS)}
    for_all = terms | {key: winning[key] for key in PARENT_KEYS if key in winning}
    steps = with_defaults(for_all.pop("steps"), for_all)
    if "gpus" in over:
        gpus = over.pop("gpus")
        if not (with_gpus := [step for step in steps.values() if not is_without_gpus(step)]) and gpus:
            raise Failure("--gpus is for a pipeline's steps with GPUs, and each of these has gpus: 0.")
        for step in with_gpus:
            step["gpus"] = gpus
    shares = handed_to(steps, over)
    for name, step in steps.items():
        variables = step["environment"] | over.get("environment", {})
        step |= {"name": step.get("name", name), **shares[name], "environment": variables}
        if axes := step.pop("sweep", None):
            step["values"] = values_of(axes)
        elif "max_running" in terms | winning:
            step.pop("max_running", None)
    return steps
