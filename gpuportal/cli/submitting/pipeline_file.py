"""From a file with `steps` to each step's options. The portal's page for such a file uses this too."""

import re

from gpuportal.client.connection import Json

from .sweeps import values_of

PARENT_KEYS = ("after", "after_any")


def steps_of(terms: Json, winning: Json | None = None) -> dict[str, Json]:
    """Keys beside `steps` are each step's defaults, and `winning` goes over a step's own.

    Parents that are given for the whole pipeline are those of the steps that wait for no other step.
    """
    winning = winning or {}
    for_all = terms | winning
    steps = {}
    for name, own in terms["steps"].items():
        step = {**_inherited(terms), "name": name, **own, **_inherited(winning)}
        layers = (terms, own, winning)
        step["environment"] = {k: v for layer in layers for k, v in layer.get("environment", {}).items()}
        if _is_first(own):
            step |= {key: [*own.get(key, ()), *for_all[key]] for key in PARENT_KEYS if key in for_all}
        if axes := step.pop("sweep", None):
            step["values"] = values_of(axes)
        elif "max_running" in for_all:
            del step["max_running"]
        steps[name] = step
    return steps


def _inherited(terms: Json) -> Json:
    return {key: value for key, value in terms.items() if key not in ("steps", "name", *PARENT_KEYS)}


def _is_first(step: Json) -> bool:
    parents = (each.strip() for key in PARENT_KEYS for text in step.get(key, ()) for each in text.split(","))
    return not any(re.fullmatch(r"[A-Za-z][\w-]*", parent) for parent in parents)
