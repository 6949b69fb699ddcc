"""A job's variables and named secrets, from its start until they are erased."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import datetime
from functools import cache

from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from budgets.models import raise_version
from gpuportal.core.encryption import Unreadable, decrypt, encrypt
from gpuportal.core.lib.credentials import credentials_in
from gpuportal.core.models import Notification
from gpuportal.core.services.notifications import tell
from scheduling.models import Job, Secret, Sweep
from scheduling.run_logs.masks import Mask, masks_for
from scheduling.sessions.launching import jupyter_variables

from .waiting_for import WaitKind, WaitsFor

OWN_KINDS = (WaitKind.VARIABLES, WaitKind.SECRET)
ROWS_AT_ONCE = 500


def variables_to_start_with(job: Job) -> dict[str, str]:
    """Return the job's variables and secrets, and store their log masks before the job can print them."""
    environment, secrets = job.environment, _secrets_of(job.owner_id, job.secrets)
    if len(secrets) < len(job.secrets):
        raise Unreadable
    secrets |= jupyter_variables(job)
    try:
        earlier, locked = stored_masks(job.encrypted_log_masks), []
    except Unreadable:
        # Keep masks that cannot be decrypted, since their key may be restored later.
        earlier, locked = [], [job.encrypted_log_masks]
    if (masks := masks_for([*secrets.values(), *credentials_in(environment)], earlier)) != earlier:
        job.encrypted_log_masks = encrypt([*locked, *masks])
        job.save(update_fields=["encrypted_log_masks"])
    return environment | secrets


def stored_masks(ciphertext: str) -> list[Mask]:
    """Decrypt a job's log masks. Raises Unreadable unless all of them can be read."""
    entries = decrypt(ciphertext, empty=[])
    return [
        mask for entry in entries for mask in (stored_masks(entry) if isinstance(entry, str) else [entry])
    ]


def review_variables(jobs: Iterable[Job]) -> int:
    """Keep queued jobs that lack a variable or secret from the planner. Return how many lack one."""
    readable_secrets = cache(lambda owner_id: set(_secrets_of(owner_id)))
    is_sweep_readable = cache(lambda sweep_id: _are_readable(Sweep.objects.get(pk=sweep_id)))
    changed: dict[WaitsFor | None, list[int]] = defaultdict(list)
    lacking, pool_ids = 0, set()
    for job in jobs:
        lack = _lack_of(job, readable_secrets, is_sweep_readable)
        lacking += lack is not None
        if job.is_queued and job.wait_kind in ("", *OWN_KINDS) and job.waits_for != lack:
            job.waits_for = lack
            changed[lack].append(job.pk)
            pool_ids.update(job.pool_ids)
            _tell_owner(job)
    for lack, ids in changed.items():
        kind, subject = (lack.kind, lack.subject) if lack else ("", "")
        for start in range(0, len(ids), ROWS_AT_ONCE):
            Job.objects.filter(pk__in=ids[start : start + ROWS_AT_ONCE]).update(
                wait_kind=kind, wait_subject=subject
            )
    raise_version(*pool_ids)
    return lacking


def erase_variables(*, ended_before: datetime) -> None:
    """Erase the variables of ended jobs and sweeps, in batches, since SQLite has one lock for writers."""
    jobs = Job.objects.filter(ended_at__lt=ended_before).exclude(encrypted_variables="")
    still_needed = Job.objects.filter(Q(ended_at=None) | Q(ended_at__gte=ended_before), sweep=OuterRef("pk"))
    sweeps = Sweep.objects.exclude(encrypted_variables="").filter(~Exists(still_needed))
    for rows in (jobs, sweeps):
        while ids := list(rows.values_list("id", flat=True)[:ROWS_AT_ONCE]):
            rows.filter(pk__in=ids).update(encrypted_variables="")


def _lack_of(
    job: Job, readable_secrets: Callable[[int], set[str]], is_sweep_readable: Callable[[int], bool]
) -> WaitsFor | None:
    shares = job.has_sweeps_variables and job.sweep_id
    if not _are_readable(job) or (shares and not is_sweep_readable(shares)):
        return WaitsFor(WaitKind.VARIABLES)
    missing = [name for name in job.secrets if name not in readable_secrets(job.owner_id)]
    return WaitsFor(WaitKind.SECRET, missing[0]) if missing else None


def _are_readable(row: Job | Sweep) -> bool:
    try:
        return len(row.variables) == len(row.variable_names)
    except Unreadable:
        return False


def _secrets_of(owner_id: int, names: Iterable[str] | None = None) -> dict[str, str]:
    """Return the owner's decrypted secrets by name, leaving out any that cannot be read."""
    stored = Secret.objects.filter(owner=owner_id)
    values = {}
    for secret in stored if names is None else stored.filter(name__in=names):
        try:
            values[secret.name] = decrypt(secret.encrypted_value, empty="")
        except Unreadable:
            continue
    return values


def _tell_owner(job: Job) -> None:
    if job.wait_kind:
        what = f"the secret {job.wait_subject}" if job.wait_subject else "its variables, which cannot be read"
        # One message a day covers all of a person's jobs.
        key = f"lacks-{job.wait_kind}-{job.owner_id}-{timezone.localdate()}"
        text = f"{job} cannot start without {what}. Its page says what to do."
        tell([job.owner], Notification.Kind.JOB_AT_RISK, text, link=job.get_absolute_url(), key=key)
