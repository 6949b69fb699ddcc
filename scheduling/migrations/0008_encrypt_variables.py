"""Stores the keys that were worked out from the secret key, and takes what is private out of plain sight."""

import secrets

from django.apps.registry import Apps
from django.conf import settings
from django.core import signing
from django.db import migrations
from django.db.models import CharField, Count, F, Q, Value
from django.db.models.functions import Cast, Concat

from gpuportal.core.encryption import encrypt
from gpuportal.core.lib.credentials import credentials_in
from scheduling.run_logs.masks import masks_for

ROWS_AT_ONCE = 200
# Every other error was an engine's.
PORTALS_OWN_ERRORS = (
    "Stopped by ",
    "Stopped to replace ",
    "Stopped because ",
    "The portal met ",
    "The engine gave ",
)


def store_keys(apps: Apps, schema_editor: object) -> None:
    Cluster, Job, Run = (apps.get_model("scheduling", name) for name in ("Cluster", "Job", "Run"))
    for cluster in Cluster.objects.all():
        # The Pods that are running carry this id as a label.
        cluster.key = settings.INSTALL_ID if cluster.backend == "kubernetes" else secrets.token_hex(8)
        cluster.save(update_fields=["key"])
    Job.objects.update(key=Concat(Value(f"{settings.INSTALL_ID}-"), Cast("id", CharField())))
    # A job that last ran under another secret key has its checkpoints under that name.
    last_runs = Run.objects.filter(number=F("job__run_count")).exclude(key__startswith=settings.INSTALL_ID)
    for job_id, key in list(last_runs.values_list("job", "key")):
        if key.rpartition("-")[0].endswith(f"-{job_id}"):
            Job.objects.filter(pk=job_id).update(key=key.rpartition("-")[0])
    for run in Run.objects.filter(ended_at=None):
        run.save_token = signing.Signer(salt="saved").sign(run.key)
        run.save(update_fields=["save_token"])


def tell_asked_clusters(apps: Apps, schema_editor: object) -> None:
    """Whether a job that has run had asked for its cluster was not stored. Where it matters, it is assumed."""
    Pool, Job = apps.get_model("budgets", "Pool"), apps.get_model("scheduling", "Job")
    with_several = Pool.objects.annotate(count=Count("clusters")).filter(count__gt=1).values("id")
    Job.objects.filter(Q(run_count=0) | Q(pool__in=with_several)).update(asked_cluster=F("cluster"))


def encrypt_variables(apps: Apps, schema_editor: object) -> None:
    Job, Run = apps.get_model("scheduling", "Job"), apps.get_model("scheduling", "Run")
    with_variables, last = Job.objects.exclude(environment={}).order_by("id"), 0
    while batch := list(with_variables.filter(pk__gt=last).values_list("id", "environment")[:ROWS_AT_ONCE]):
        for job_id, variables in batch:
            Job.objects.filter(pk=job_id).update(
                variable_names=sorted(variables),
                encrypted_variables=encrypt(variables),
                encrypted_log_masks=encrypt(masks_for(credentials_in(variables))),
            )
        last = batch[-1][0]
    # The dispatcher then removes the copies in their owners' folders.
    on_slurm = Run.objects.filter(cluster__backend="slurm", job__in=with_variables.values("id"))
    on_slurm.exclude(ended_at=None).update(needs_clean_up=True)


def set_engine_errors_apart(apps: Apps, schema_editor: object) -> None:
    Job, Run = apps.get_model("scheduling", "Job"), apps.get_model("scheduling", "Run")
    runs = Run.objects.exclude(error="").filter(had_fault=False)
    for prefix in PORTALS_OWN_ERRORS:
        runs = runs.exclude(error__startswith=prefix)
    quoted = runs.filter(job__note__contains=F("error")).values_list("job", "job__note", "error")
    for job_id, note, error in list(quoted):
        own_words = " ".join(note.replace(error, "").split())
        Job.objects.filter(pk=job_id).update(note=own_words, engine_error=error)
    runs.update(engine_error=F("error"), error="")


class Migration(migrations.Migration):
    dependencies = [("scheduling", "0007_keys_and_secrets")]
    operations = [
        migrations.RunPython(step)
        for step in (store_keys, tell_asked_clusters, encrypt_variables, set_engine_errors_apart)
    ]
