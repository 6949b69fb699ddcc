"""Storing the code that a job is submitted with, giving it out, and noting what a run found."""

import base64
import binascii
import json
import re
from collections.abc import Mapping, Sequence

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone
from django.utils.crypto import salted_hmac

from budgets import permissions
from gpuportal import limits
from gpuportal.core import audit, clock
from gpuportal.core.encryption import Unreadable, decrypt, encrypt
from gpuportal.core.errors import Conflict, Refused, require
from gpuportal.core.models import Notification, User
from gpuportal.core.services.notifications import tell
from scheduling.code_versions.reports import check_from, first_few
from scheduling.code_versions.retention import make_room
from scheduling.code_versions.wording import describe_check
from scheduling.models import CodeCheck, CodeContents, CodeVersion, Job, Offer, Run

GZIP_SIGNATURE = b"\x1f\x8b"


def store_code_version(
    *,
    actor: User,
    folder: str = "",
    subfolder: str = "",
    commit: str = "",
    branch: str = "",
    edited_files: Sequence[str] = (),
    diff: str = "",
    diff_is_cut: bool = False,
    files: Mapping[str, str] | None = None,
    snapshot: str = "",
) -> CodeVersion:
    """`files` has each file's SHA-256, and `snapshot` is a .tar.gz in base64. A repeat stores nothing."""
    require(permissions.own_projects(actor).exists(), "Only people in a project can submit code.")
    files = files or {}
    _check(commit=commit, subfolder=subfolder, diff=diff, files=files, snapshot=snapshot)
    described = {
        "folder": folder,
        "subfolder": subfolder,
        "commit": commit.lower(),
        "branch": branch,
        "edited_files": first_few(edited_files),
        "edited_count": len(edited_files) or int(bool(diff)),
        "diff_is_cut": diff_is_cut,
        "file_count": len(files),
        "is_snapshot": bool(snapshot),
    }
    checksums = "".join(f"{digest}  {path}\n" for path, digest in sorted(files.items()))
    contents = {"encrypted_checksums": checksums, "encrypted_diff": diff, "encrypted_snapshot": snapshot}
    # With the portal's key, so that what a lost key encrypted is not taken for a copy.
    sent = json.dumps([described, contents])
    digest = salted_hmac("code version", sent, algorithm="sha256").hexdigest()
    contents = {name: encrypt(text) for name, text in contents.items()}

    with transaction.atomic():
        User.objects.select_for_update(no_key=True).values("id").get(pk=actor.pk)
        version, _ = CodeVersion.objects.select_for_update(no_key=True).get_or_create(
            owner=actor, digest=digest, defaults=described
        )
        if not version.is_kept:
            version.stored_bytes = len(json.dumps(described)) + sum(map(len, contents.values()))
            make_room(actor, version.stored_bytes)
            CodeContents.objects.create(version=version, **contents)
            audit.record("code_version.store", version, actor=actor, size_bytes=version.stored_bytes)
        version.sent_at = clock.now()
        version.save()
    return version


def check_code_version(job: Job) -> None:
    if not (version := job.code_version):
        return
    if version.owner_id != job.owner_id:
        raise Refused(f"{version} is not yours.", field="code_version")
    if job.built_in:
        raise Refused("A built-in job has no code of yours.", field="code_version")
    if not job.record_code:
        raise Refused(
            "A job that records no code cannot have a snapshot or a code version.", field="code_version"
        )
    if version.is_snapshot and not version.is_kept:
        raise Refused("Its snapshot has been removed, so submit it anew.", field="code_version")


def replace_snapshots(*, actor: User, jobs: QuerySet[Job], versions: Sequence[CodeVersion]) -> None:
    """Give each version to those that have a snapshot of its directory, and have yet to unpack it.

    Hold the locks of their pools. One that is offered to an engine has been given its command already.
    """
    unstarted = jobs.filter(state__in=Job.QUEUED, run_count=0, offer=None, code_version__is_snapshot=True)
    for version in versions:
        if version.owner_id != actor.pk or not (version.is_snapshot and version.is_kept):
            raise Refused(f"{version} is not a stored snapshot of yours.", field="snapshots")
        alike = unstarted.filter(
            code_version__folder=version.folder, code_version__subfolder=version.subfolder
        )
        if not (count := alike.update(code_version=version)):
            raise Refused(
                f"None of these jobs has a snapshot of {version.working_directory}.", field="snapshots"
            )
        audit.record("code_version.replace", version, actor=actor, jobs=count)


def read_diff(*, actor: User, job: Job) -> str:
    require(
        actor.pk == job.owner_id,
        "Uncommitted changes may hold secrets, so they are for the job's owner alone.",
    )
    if not job.code_version:
        raise Conflict(f"No code was recorded when {job} was submitted.")
    return _contents(job.code_version, "encrypted_diff") if job.code_version.edited_count else ""


def read_checksums(*, token: str) -> str:
    return _contents(_version_in_use(token), "encrypted_checksums")


def read_snapshot(*, token: str) -> bytes:
    return base64.b64decode(_contents(_version_in_use(token), "encrypted_snapshot"))


def note_code(*, token: str, report: str) -> CodeCheck:
    """A run's first report stands. Its owner hears of a change once a day for each code version."""
    job, run_key = _run_with(token)
    check = check_from(report, job)
    check.run_key = run_key
    if check.basis == CodeCheck.Basis.SNAPSHOT and (files := _differences_from_its_sweep(job)):
        check.basis, check.changed = CodeCheck.Basis.SWEEP, True
        check.files, check.file_count = first_few(files), len(files)
    with transaction.atomic():
        CodeCheck.objects.bulk_create([check], ignore_conflicts=True)
        check = CodeCheck.objects.get(run_key=run_key)
        # A job is often run again for the sake of a change.
        if check.changed and check.basis != CodeCheck.Basis.SWEEP:
            text = f"{job} started with other code. {describe_check(check)}"
            if check.basis != CodeCheck.Basis.SNAPSHOT:
                text += " `gpuportal run --snapshot` prevents that."
            key = f"code-{job.code_version_id}-{job.owner_id}-{timezone.localdate()}"
            tell([job.owner], Notification.Kind.JOB_CHANGED, text, link=job.get_absolute_url(), key=key)
    return check


def _differences_from_its_sweep(job: Job) -> list[str]:
    """A job that was given a new snapshot has its results beside those of the sweep's first one."""
    checks = CodeCheck.objects.filter(job__sweep=job.sweep_id).select_related("job__code_version")
    first = checks.order_by("id").first() if job.sweep_id else None
    if (
        not (first and first.job.code_version and job.code_version)
        or first.job.code_version == job.code_version
    ):
        return []
    new = set(_contents(job.code_version, "encrypted_checksums").splitlines())
    try:
        old = set(_contents(first.job.code_version, "encrypted_checksums").splitlines())
    except Conflict:
        old = set()  # it has been removed, so no file is known to be the same
    return sorted({line.partition("  ")[2] for line in old ^ new})


def _check(*, commit: str, subfolder: str, diff: str, files: Mapping[str, str], snapshot: str) -> None:
    if not (commit or files):
        raise Refused("Give a commit, or the files' checksums.", field="commit")
    if commit and not re.fullmatch(r"[0-9a-fA-F]{7,64}", commit):
        raise Refused("Give the commit's hash, and not a branch or a tag.", field="commit")
    if subfolder and not _is_within(subfolder):
        raise Refused("Give a path from the project's top, such as experiments/depth.", field="subfolder")
    if len(diff.encode()) > limits.DIFF_BYTES:
        most = limits.format_bytes(limits.DIFF_BYTES)
        raise Refused(f"A diff is at most {most}. Send its start, with diff_is_cut.", field="diff")
    for path, digest in files.items():
        if not (_is_within(path) and re.fullmatch(r"[0-9a-f]{64}", digest)):
            raise Refused(
                f"{path[:100]!r} needs a path from the project's top, and a SHA-256.", field="files"
            )
    if snapshot:
        _check_snapshot(snapshot, files)


def _check_snapshot(snapshot: str, files: Mapping[str, str]) -> None:
    try:
        archive = base64.b64decode(snapshot, validate=True)
    except (binascii.Error, ValueError):
        archive = b""
    if not (archive.startswith(GZIP_SIGNATURE) and files):
        raise Refused(
            "A snapshot is a .tar.gz in base64, and comes with its files' checksums.", field="snapshot"
        )
    if len(archive) > limits.SNAPSHOT_BYTES:
        raise Refused(
            f"A snapshot is at most {limits.format_bytes(limits.SNAPSHOT_BYTES)}.", field="snapshot"
        )


def _is_within(path: str) -> bool:
    return not re.search(r"[\x00-\x1f\\\ud800-\udfff]", path) and not {"", ".", ".."} & set(path.split("/"))


def _contents(version: CodeVersion, column: str) -> str:
    try:
        return decrypt(CodeContents.objects.values_list(column, flat=True).get(version=version), empty="")
    except CodeContents.DoesNotExist:
        raise Conflict("That has been removed, because of its age or to make room for newer code.") from None
    except Unreadable:
        raise Conflict("The portal has lost the key that this was encrypted with.") from None


def _version_in_use(token: str) -> CodeVersion:
    in_use = CodeVersion.objects.filter(
        Exists(Job.objects.filter(code_version=OuterRef("pk"), ended_at=None))
    )
    version = in_use.filter(token=token).first() if token.isprintable() else None
    require(version is not None, "That is not the address of an open job's code.")
    assert version
    return version


def _run_with(token: str) -> tuple[Job, str]:
    """An engine starts an offer before its run is stored. The run then takes over its key."""
    found: Offer | Run | None = None
    if token.isprintable():
        found = Offer.objects.filter(save_token=token).first() or Run.objects.filter(save_token=token).first()
    require(
        found is not None, "Post to the address that the run has in GPUPORTAL_SAVED_URL, with code/ after it."
    )
    assert found
    if isinstance(found, Run) and found.ended_at:
        raise Conflict("That run has ended.")
    return found.job, found.key
