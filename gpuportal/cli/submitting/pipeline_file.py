"""From a file with `steps` to each step's options. The portal's page for such a file uses this too."""

from gpuportal.client.connection import Json
from gpuportal.client.pipelines import PARENT_KEYS, with_defaults

from .sweeps import values_of


def steps_of(terms: Json, winning: Json | None = None) -> dict[str, Json]:
    """Keys beside `steps` are each step's defaults, and `winning` goes over a step's own."""
    winning = winning or {}
    over = {key: value for key, value in winning.items() if key not in ("name", *PARENT_KEYS)}
    for_all = terms | {key: winning[key] for key in PARENT_KEYS if key in winning}
    steps = with_defaults(for_all.pop("steps"), for_all)
    for name, step in steps.items():
        variables = step["environment"] | over.get("environment", {})
        step |= {"name": step.get("name", name), **over, "environment": variables}
        if axes := step.pop("sweep", None):
            step["values"] = values_of(axes)
        elif "max_running" in terms | winning:
            step.pop("max_running", None)
    return steps
