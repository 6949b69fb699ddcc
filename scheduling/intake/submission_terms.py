"""The slice, grace and funding of a job that was submitted to the engine, from what its script asks."""

import re
from dataclasses import dataclass, field

from gpuportal.core.durations import HOUR, format_duration, parse_duration
from gpuportal.core.errors import Refused

from .backends.submissions import Submission
from .models import Job, PoolSettings

DEFAULT_SLICE_S = HOUR
_SETTING = re.compile(r"(?:^|(?<=[\s,;]))(slice|grace) *[=:] *([^\s,;]*)", re.IGNORECASE)
_SPARE = re.compile(r"(?:^|[\s,;])spare(?:=(?:1|yes|true))?(?:$|[\s,;])", re.IGNORECASE)


@dataclass
class Terms:
    slice_s: int = 0
    grace_s: int = 0
    notice_signal: str = Job.Signal.NONE
    funded: bool = True
    # Where each came from, for the job's page.
    notes: list[str] = field(default_factory=list)


def terms_of(submission: Submission, settings: PoolSettings, *, longest_slice_s: int) -> Terms:
    asked = _durations_in(submission.comment)
    terms = Terms(funded=not _SPARE.search(submission.comment))

    wanted_s: int | None
    if "slice" in asked:
        source, wanted_s, longest = "its --comment", asked["slice"], longest_slice_s
    else:
        # A long slice has limits of its own, so only a job that asks for one gets it.
        source, wanted_s, longest = "its --time", submission.time_limit_s, settings.max_slice_s
    terms.slice_s = max(settings.min_slice_s, min(DEFAULT_SLICE_S if wanted_s is None else wanted_s, longest))
    if wanted_s is None:
        terms.notes.append(f"It has no --time, so its slice is {format_duration(terms.slice_s)}.")
    elif wanted_s != terms.slice_s:
        how = "capped at" if wanted_s > terms.slice_s else "raised to"
        wanted, given = format_duration(wanted_s), format_duration(terms.slice_s)
        terms.notes.append(f"The slice of {wanted} from {source} was {how} {given}.")

    wanted_grace_s = asked.get("grace", submission.signal_lead_s)
    if wanted_grace_s is None:
        # The requeue itself is its notice.
        terms.grace_s = min(submission.engine_grace_s, settings.max_grace_s)
        return terms
    terms.notice_signal = submission.signal or Job.Signal.TERM
    terms.grace_s = min(wanted_grace_s, settings.max_grace_s)
    if wanted_grace_s > terms.grace_s:
        terms.notes.append(
            f"Its grace of {format_duration(wanted_grace_s)} was capped at {format_duration(terms.grace_s)}."
        )
    return terms


def _durations_in(comment: str) -> dict[str, int]:
    durations = {}
    for name, text in _SETTING.findall(comment):
        try:
            durations[name.lower()] = parse_duration(text)
        except ValueError as error:
            raise Refused(f"The {name.lower()} “{text[:40]}” in --comment cannot be read. {error}") from error
    return durations
