"""A job's code and each run's, in words for the page, the API and the terminal alike."""

from collections.abc import Sequence

from gpuportal.core.lib.plurals import counted
from scheduling.models import CodeCheck, CodeVersion, Job

Basis = CodeCheck.Basis
SHORT_COMMIT = 10
NAMED_IN_A_SENTENCE = 3
_SINCE: dict[str, str] = {
    Basis.SUBMISSION: "since the submission",
    Basis.SWEEP: "since its sweep was submitted",
    Basis.SNAPSHOT: "in its copy of the snapshot",
    Basis.FIRST_RUN: "since the first run",
}


def describe_check(check: CodeCheck) -> str:
    if check.commit:
        found = f"It ran {_commit_with_edits(check.commit, check.files, check.file_count)}."
        if check.changed is None:
            return found
        return f"The code had {'' if check.changed else 'not '}changed {_SINCE[check.basis]}. {found}"
    if check.changed:
        return f"The code had changed {_SINCE[check.basis]}: {_named(check.files, check.file_count)}."
    return "It ran from the snapshot." if check.basis == Basis.SNAPSHOT else "The code was as submitted."


def describe_version(version: CodeVersion, *, is_sweeps: bool = False) -> str:
    if version.commit:
        branch = f" on {version.branch}" if version.branch else ""
        what = _commit_with_edits(version.commit, version.edited_files, version.edited_count, branch)
    else:
        what = f"{counted(version.file_count, 'file')} of code, in no git commit"
    submitted = "Its sweep was submitted" if is_sweeps else "Submitted"
    return f"{submitted} with {'a snapshot of ' if version.is_snapshot else ''}{what}."


def snapshot_warnings(repeats: Sequence[Job]) -> list[str]:
    """For jobs that were just submitted again, perhaps after a fix."""
    versions = {job.code_version_id for job in repeats}
    frozen = set(CodeVersion.objects.filter(pk__in=versions, is_snapshot=True).values_list("pk", flat=True))
    if not (count := sum(job.code_version_id in frozen for job in repeats)):
        return []
    subject = "It" if len(repeats) == 1 else "They" if count == len(repeats) else f"{count:,} of them"
    return [
        f"{subject} will run the same snapshot as before, without any edit that you have made since. "
        "To run edited code, cancel and use `gpuportal retry --snapshot`."
    ]


def _commit_with_edits(commit: str, files: Sequence[str], count: int, branch: str = "") -> str:
    edits = f", with uncommitted changes to {_named(files, count)}" if count else ""
    return f"commit {commit[:SHORT_COMMIT]}{branch}{edits}"


def _named(files: Sequence[str], count: int) -> str:
    shown = files[:NAMED_IN_A_SENTENCE]
    return ", ".join(shown) + (f" and {count - len(shown):,} more" if count > len(shown) else "")
