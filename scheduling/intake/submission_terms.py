"""The slice, grace and funding of a job that was submitted to the engine, from what its script asks."""

import re
from dataclasses import dataclass, field

from gpuportal.core.errors import Refused
from gpuportal.core.lib.durations import format_duration, parse_duration
from gpuportal.job_spec import Signal
from scheduling.backends.submissions import Submission
from scheduling.models import PoolSettings

_SETTING = re.compile(r"(?:^|(?<=[\s,;]))(slice|grace) *[=:] *([^\s,;]*)", re.IGNORECASE)
_SPARE = re.compile(r"(?:^|[\s,;])spare(?:=(?:1|yes|true))?(?:$|[\s,;])", re.IGNORECASE)


@dataclass
class Terms:
    slice_s: int | None = None
    grace_s: int = 0
    notice_signal: str = Signal.NONE
    funded: bool = True
    # Sentences for the job's page that explain a slice or grace that is not what the script asked for.
    notes: list[str] = field(default_factory=list)


def terms_of(submission: Submission, settings: PoolSettings) -> Terms:
    """Read the job's terms from its script. With neither a slice nor a signal, it runs uninterrupted."""
    asked = _durations_in(submission.comment)
    terms = Terms(funded=not _SPARE.search(submission.comment))
    if "slice" in asked:
        _set_slice(terms, asked["slice"], max(asked["slice"], settings.min_slice_s), "--comment")
    elif submission.signal and submission.time_limit_s:
        given_s = max(settings.min_slice_s, min(submission.time_limit_s, settings.max_slice_s))
        _set_slice(terms, submission.time_limit_s, given_s, "--time")
    elif submission.signal:
        terms.slice_s = settings.usual_slice_s
        terms.notes.append(f"It has no --time, so its slice is {format_duration(terms.slice_s)}.")

    wanted_grace_s = asked.get("grace", submission.signal_lead_s)
    if wanted_grace_s is None:
        # No signal is sent, so the notice file is the only warning. After the grace, the engine stops it.
        terms.grace_s = settings.usual_grace_s
        return terms
    terms.notice_signal = submission.signal or Signal.TERM
    terms.grace_s = min(wanted_grace_s, settings.max_grace_s)
    if wanted_grace_s > terms.grace_s:
        terms.notes.append(
            f"Its grace of {format_duration(wanted_grace_s)} was capped at {format_duration(terms.grace_s)}."
        )
    return terms


def _set_slice(terms: Terms, wanted_s: int, given_s: int, source: str) -> None:
    terms.slice_s = given_s
    if wanted_s != given_s:
        how = "capped at" if wanted_s > given_s else "raised to"
        wanted, given = format_duration(wanted_s), format_duration(given_s)
        terms.notes.append(f"The slice of {wanted} from its {source} was {how} {given}.")


def _durations_in(comment: str) -> dict[str, int]:
    durations = {}
    for name, text in _SETTING.findall(comment):
        try:
            durations[name.lower()] = parse_duration(text)
        except ValueError as error:
            raise Refused(f"The {name.lower()} “{text[:40]}” in --comment cannot be read. {error}") from error
    return durations
