"""The planner's reasons as JSON, to be stored and read back."""

import dataclasses
import math
from typing import Any

from scheduling.planner.decisions import Reason, ShareFigures, Why


def stored_figures(figures: ShareFigures) -> dict[str, Any]:
    # JSON has no infinity, which is the standing of an account without weight.
    standing = None if math.isinf(figures.standing) else figures.standing
    return dataclasses.asdict(figures) | {"standing": standing}


def loaded_figures(stored: dict[str, Any]) -> ShareFigures:
    return ShareFigures(
        **stored | {"standing": math.inf if stored["standing"] is None else stored["standing"]}
    )


def stored_reason(reason: Reason) -> dict[str, Any]:
    values = {field.name: getattr(reason, field.name) for field in dataclasses.fields(reason)}
    return {
        name: stored_figures(value) if isinstance(value, ShareFigures) else value
        for name, value in values.items()
        if value is not None
    }


def loaded_reason(stored: dict[str, Any]) -> Reason:
    compared = {side: loaded_figures(stored[side]) for side in ("own", "other") if side in stored}
    return Reason(**stored | compared | {"why": Why(stored["why"])})
