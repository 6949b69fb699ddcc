"""Reading what a node says of a run's code, and judging whether that has changed.

A report's first line is `checksums` or `commit HASH`. Each other line is a word, two spaces and a path: a
file that fails its checksum, or one that differs from the commit, after its hash.
"""

import hashlib
import re
from collections.abc import Iterable

from gpuportal import limits
from gpuportal.core.errors import Refused
from gpuportal.core.lib.code_files import is_code
from gpuportal.core.lib.plain_text import plain
from scheduling.models import CodeCheck, Job

Basis = CodeCheck.Basis
LONGEST_NAME = 200


def check_from(report: str, job: Job) -> CodeCheck:
    """Not yet saved, and without its run."""
    first, *lines = report.removesuffix("\n").split("\n", limits.CODE_FILES + 1)
    files = {path: word for word, _, path in (line.partition("  ") for line in lines) if path}
    version = job.code_version
    if first == "checksums" and version:
        basis = Basis.SNAPSHOT if version.is_snapshot else _submission_of(job)
        return CodeCheck(
            job=job, basis=basis, changed=bool(files), files=first_few(files), file_count=len(files)
        )
    if not (commit := re.fullmatch(r"commit ([0-9a-f]{40}|[0-9a-f]{64})", first)):
        raise Refused("A report begins with the line `checksums`, or with `commit` and a commit's hash.")

    edits = sorted((path, word) for path, word in files.items() if is_code(path, is_tracked=True))
    check = CodeCheck(job=job, commit=commit[1], files=first_few(dict(edits)), file_count=len(edits))
    check.files_digest = hashlib.sha256(repr(edits).encode()).hexdigest()
    check.basis, check.changed = _by_commit(check, job)
    return check


def first_few(paths: Iterable[str]) -> list[str]:
    return [" ".join(plain(path[:LONGEST_NAME]).split()) for path in list(paths)[: limits.FILES_NAMED]]


def _submission_of(job: Job) -> str:
    return Basis.SWEEP if job.has_sweeps_code else Basis.SUBMISSION


def _by_commit(check: CodeCheck, job: Job) -> tuple[str, bool | None]:
    if (version := job.code_version) and version.commit and not version.edited_count:
        return _submission_of(job), not check.commit.startswith(version.commit) or check.file_count > 0
    # Edits that were submitted may have been committed since, so another commit proves nothing about them.
    earlier = CodeCheck.objects.filter(job__sweep=job.sweep_id) if job.sweep_id else job.code_checks.all()
    if first := earlier.exclude(commit="").order_by("id").first():
        return Basis.FIRST_RUN, (check.commit, check.files_digest) != (first.commit, first.files_digest)
    return Basis.NOTHING, None
