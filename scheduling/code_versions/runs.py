"""What is known of the code that runs ran."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from scheduling.models import CodeCheck, Job, Run

from .wording import describe_check


@dataclass(frozen=True)
class RunCode:
    sentence: str
    # None if that is not known.
    changed: bool | None = None
    commit: str = ""
    files: Sequence[str] = ()


def code_of_runs(runs: Sequence[Run]) -> dict[int, RunCode]:
    """By the run's id. One is left out if its submission recorded nothing, and its node said nothing."""
    checks = CodeCheck.objects.in_bulk([run.key for run in runs], field_name="run_key")
    code = {}
    for run in runs:
        if check := checks.get(run.key):
            code[run.pk] = RunCode(describe_check(check), check.changed, check.commit, check.files)
        elif run.job.code_version_id and run.launched:
            is_compared = run.job.working_directory or (
                run.job.code_version and run.job.code_version.is_snapshot
            )
            why = "its node has not said" if is_compared else "it has no working directory"
            code[run.pk] = RunCode(f"Whether the code had changed is not known, since {why}.")
    return code


def ids_with_changed_code(jobs: Iterable[Job]) -> set[int]:
    """A queryset is not read, but becomes a subquery."""
    return set(CodeCheck.objects.filter(job__in=jobs, changed=True).values_list("job", flat=True))
