import django.core.validators
from django.apps.registry import Apps
from django.db import migrations, models

import gpuportal.core.clock


def count_from_now(apps: Apps, schema_editor: object) -> None:
    """So that the upgrade itself removes nothing."""
    if apps.get_model("core", "User").objects.exists():
        site = apps.get_model("core", "SiteSettings").objects
        site.update_or_create(pk=1, defaults={"retention_since": gpuportal.core.clock.now()})


class Migration(migrations.Migration):
    dependencies = [
        ("core", "0004_key_fingerprint"),
    ]

    operations = [
        migrations.AddField(
            model_name="delivery",
            name="created_at",
            field=models.DateTimeField(default=gpuportal.core.clock.now),
        ),
        migrations.AddField(
            model_name="sitesettings",
            name="keep_checkpoints_days",
            field=models.PositiveIntegerField(
                blank=True,
                help_text="With its default working directory, after its end. They are people's results, so empty leaves them to their owners. With a number, owners are told two weeks before any are deleted.",
                null=True,
                validators=[
                    django.core.validators.MinValueValidator(1),
                    django.core.validators.MaxValueValidator(36500),
                ],
                verbose_name="days to keep a job's checkpoints",
            ),
        ),
        migrations.AddField(
            model_name="sitesettings",
            name="keep_deliveries_days",
            field=models.PositiveIntegerField(
                blank=True,
                default=30,
                null=True,
                validators=[
                    django.core.validators.MinValueValidator(1),
                    django.core.validators.MaxValueValidator(36500),
                ],
                verbose_name="days to keep copies of mail and webhook posts",
            ),
        ),
        migrations.AddField(
            model_name="sitesettings",
            name="keep_logs_days",
            field=models.PositiveIntegerField(
                blank=True,
                default=90,
                help_text="After its end. Empty keeps them for ever.",
                null=True,
                validators=[
                    django.core.validators.MinValueValidator(1),
                    django.core.validators.MaxValueValidator(36500),
                ],
                verbose_name="days to keep a job's logs",
            ),
        ),
        migrations.AddField(
            model_name="sitesettings",
            name="keep_notifications_days",
            field=models.PositiveIntegerField(
                blank=True,
                default=180,
                null=True,
                validators=[
                    django.core.validators.MinValueValidator(1),
                    django.core.validators.MaxValueValidator(36500),
                ],
                verbose_name="days to keep notifications",
            ),
        ),
        migrations.AddField(
            model_name="sitesettings",
            name="keep_variables_days",
            field=models.PositiveIntegerField(
                default=14,
                help_text="After its end. Until then, it can be submitted again.",
                validators=[
                    django.core.validators.MinValueValidator(1),
                    django.core.validators.MaxValueValidator(36500),
                ],
                verbose_name="days to keep a job's variables",
            ),
        ),
        migrations.AddField(
            model_name="sitesettings",
            name="retention_since",
            field=models.DateTimeField(blank=True, editable=False, null=True),
        ),
        migrations.AlterField(
            model_name="notification",
            name="kind",
            field=models.CharField(
                choices=[
                    ("request_waiting", "A request waits for my decision"),
                    ("request_overdue", "A decision of mine is overdue"),
                    ("request_decided", "My request is decided, sent back or passed up"),
                    ("request_comment", "Someone comments on a request of mine, or for me"),
                    ("budget_changed", "My budget is granted, cut, moved or lent"),
                    ("budget_low", "My budget is 80% used"),
                    ("budget_spent", "My budget is spent"),
                    ("budget_ending", "My budget is about to end"),
                    ("weekly_report", "A weekly report that I asked for is ready"),
                    ("job_failed", "My job fails"),
                    ("job_unfunded", "My job loses its funding"),
                    ("job_at_risk", "My job may lose its work, or has"),
                    ("job_changed", "Someone else changes or cancels my job"),
                    ("job_idle", "My job leaves its GPUs idle"),
                    ("files_expiring", "Checkpoints of mine are about to be deleted"),
                    ("exemption", "An exemption for idle GPUs waits for me, or mine is decided"),
                    ("stray_process", "A process is on a GPU that no run holds"),
                    ("promise_voided", "A start promised to my job is void"),
                    ("node_empty", "A node that I drained is empty"),
                    ("alert", "Something needs on-call, and that is me"),
                ],
                max_length=30,
            ),
        ),
        migrations.RunPython(count_from_now),
    ]
