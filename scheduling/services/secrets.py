"""Storing and deleting a person's named secrets. Nothing ever shows a value again."""

from django.db import transaction

from gpuportal import limits
from gpuportal.core import audit, clock
from gpuportal.core.background import wake_dispatcher
from gpuportal.core.encryption import encrypt
from gpuportal.core.errors import Refused, require
from gpuportal.core.models import User
from scheduling.jobs.variables import review_variables
from scheduling.models import Job, Secret

from .job_checks import check_variable_name

SHORTEST_VALUE = 4


@transaction.atomic
def store_secret(*, actor: User, name: str, value: str) -> Secret:
    """Store a secret. It replaces one of the same name, for every run that starts from now on."""
    check_variable_name(name, field="name")
    if len(name) > limits.SECRET_NAME_CHARACTERS:
        raise Refused(f"A name has at most {limits.SECRET_NAME_CHARACTERS} characters.", field="name")
    if name.startswith("GPUPORTAL_"):
        raise Refused("Names that begin with GPUPORTAL_ are the portal's own.", field="name")
    if len(value.strip()) < SHORTEST_VALUE:
        cause = f"A secret has at least {SHORTEST_VALUE} characters, or masking it would garble logs."
        raise Refused(cause, field="value")
    if (size := len(value.encode())) > limits.SECRET_BYTES:
        raise Refused(f"A secret is at most {limits.format_bytes(limits.SECRET_BYTES)}.", field="value")
    User.objects.select_for_update(no_key=True).get(pk=actor.pk)
    if actor.secrets.exclude(name=name).count() >= limits.SECRETS:
        raise Refused(f"You have {limits.SECRETS} secrets, which is the most. Delete one first.")

    stored = {"encrypted_value": encrypt(value), "size_bytes": size, "stored_at": clock.now()}
    secret, _ = Secret.objects.update_or_create(owner=actor, name=name, defaults=stored)
    audit.record("secret.store", secret, actor=actor)
    _review_jobs_of(actor)
    return secret


@transaction.atomic
def delete_secret(*, actor: User, secret: Secret) -> None:
    """Delete a secret. Jobs that need it wait until it is stored again, and live runs keep it."""
    require(secret.owner_id == actor.pk, "Only its owner can delete a secret.")
    audit.record("secret.delete", secret, actor=actor)
    Secret.objects.filter(pk=secret.pk).delete()
    _review_jobs_of(actor)


def _review_jobs_of(owner: User) -> None:
    asking = owner.jobs.filter(state__in=Job.QUEUED).exclude(secrets=[])
    review_variables(asking.defer("command").iterator())
    for pool_id in asking.values_list("pool", flat=True).distinct():
        wake_dispatcher(pool_id)
