"""A pipeline: what is sent for its steps, and one that has been submitted."""

import json
import re
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

import msgspec

from gpuportal import limits
from gpuportal.job_spec import ONLY_WITH_GPUS, ONLY_WITHOUT_GPUS

from .batches import Batch
from .connection import Connection, Json, given
from .errors import Invalid, MustChoose
from .parents import Parent, route_of
from .terms import Command, JobOptions, add_code, parents_named, project_to_use, terms_before_code
from .variations import Values, variations_of

PARENT_KEYS = ("after", "after_any")


class StepOptions(JobOptions, total=False):
    """Its `after` and `after_any` can name other steps. With `values`, it is a sweep."""

    command: Command
    values: Values
    max_running: int | None


class Step(msgspec.Struct):
    name: str
    # One of these two is None. A job is given by its latest try.
    job: int | None
    sweep: int | None
    # As for a whole pipeline.
    status: str
    statuses: dict[str, int]
    parents: list[Parent]


class Pipeline(Batch, kw_only=True):
    # Each after its parents.
    steps: list[Step]

    @property
    def _stuck_routes(self) -> list[str]:
        return [route_of(step.job, step.sweep) for step in self.steps if step.status == "stuck"]


def with_defaults(steps: Mapping[str, Any], for_all: Mapping[str, Any]) -> dict[str, Json]:
    """Parents that are given for the whole pipeline are those of the steps that wait for no other step."""
    for_all = given(dict(for_all))
    inherited = {key: value for key, value in for_all.items() if key not in ("name", *PARENT_KEYS)}
    for name, own in steps.items():
        if not isinstance(own, Mapping):
            raise Invalid(f'The step {name[:60]}: Give its options, such as {{"command": "python x.py"}}.')
    owns = {name: given(dict(own)) for name, own in steps.items()}
    shares = handed_to({name: inherited | own for name, own in owns.items()}, inherited)
    filled = {}
    for name, own in owns.items():
        step = filled[name] = shares[name] | own
        step["environment"] = {**for_all.get("environment", {}), **own.get("environment", {})}
        parents = {key: parents_named(own.get(key, ())) for key in PARENT_KEYS}
        if not any(map(_names_a_step, parents.values())):
            step |= {key: parents[key] + parents_named(for_all[key]) for key in parents if key in for_all}
    return filled


def handed_to(steps: Mapping[str, Json], for_all: Json) -> dict[str, Json]:
    """By step: the options for all, less those that only the pipeline's other kind of step can take."""
    is_free = {name: is_without_gpus(step) for name, step in steps.items()}
    if len(set(is_free.values())) < 2:
        return dict.fromkeys(steps, for_all)  # so that the portal refuses an option that suits no step
    unsuited = {True: ONLY_WITH_GPUS, False: ONLY_WITHOUT_GPUS}
    return {
        name: {key: value for key, value in for_all.items() if key not in unsuited[is_free[name]]}
        for name in steps
    }


def is_without_gpus(terms: Json) -> bool:
    return str(terms.get("gpus")) == "0"  # in a file, every value is text


def _names_a_step(parents: list[str]) -> bool:
    return any(re.fullmatch(r"[A-Za-z][\w-]*", each.strip()) for text in parents for each in text.split(","))


def body_of(
    portal: Connection, steps: Mapping[str, Mapping[str, Any]], name: str, *, is_draft: bool = False
) -> Json:
    """For the API. The code is sent ahead of it, or for a draft only checked."""
    project_for = cache(partial(project_to_use, portal))

    def terms_for(step: Json) -> Json:
        place = {"project": project_for(step.get("project"))}
        return terms_before_code(portal, step.pop("command", None), step | place)

    bodies = expanded(steps, terms_for)
    add_code(portal, bodies.values(), is_draft=is_draft)
    return {"name": name, "steps": bodies}


def expanded(steps: Mapping[str, Mapping[str, Any]], terms_for: Callable[[Json], Json] = dict) -> Json:
    """Each step's terms, with `variations` in place of `values`."""
    if not 1 <= len(steps) <= limits.PIPELINE_STEPS:
        raise Invalid(f"A pipeline has 1 to {limits.PIPELINE_STEPS} steps.")
    bodies, size = {}, 0
    for name, step in steps.items():
        try:
            bodies[name] = _step_body(dict(step), terms_for)
        except MustChoose:
            raise
        except Invalid as error:
            raise Invalid(f"The step {name[:60]}: {error}") from error
        if (size := size + len(json.dumps(bodies[name], default=str))) > limits.CALL_BYTES:
            raise Invalid(
                f"A pipeline is at most {limits.format_bytes(limits.CALL_BYTES)}, with all its jobs."
            )
    return bodies


def _step_body(step: Json, terms_for: Callable[[Json], Json]) -> Json:
    values = step.pop("values", None)
    if not (step.get("command") or (values is None and step.get("built_in"))):
        raise Invalid("Give its command.")
    terms = terms_for(step)
    return terms if values is None else terms | {"variations": variations_of(values, terms)}
