import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import gpuportal.core.clock
import gpuportal.core.encryption
import scheduling.models.keys


class Migration(migrations.Migration):
    dependencies = [
        ("scheduling", "0006_leavers_and_ended_jobs"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Secret",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=100)),
                ("encrypted_value", gpuportal.core.encryption.CiphertextField()),
                ("size_bytes", models.PositiveIntegerField()),
                ("stored_at", models.DateTimeField(default=gpuportal.core.clock.now)),
            ],
        ),
        migrations.RemoveConstraint(
            model_name="job",
            name="one_job_per_submission",
        ),
        migrations.RemoveField(
            model_name="job",
            name="submission_key",
        ),
        migrations.AddField(
            model_name="cluster",
            name="key",
            field=models.CharField(default=scheduling.models.keys.new_key, editable=False, max_length=40),
        ),
        migrations.AddField(
            model_name="job",
            name="asked_cluster",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="scheduling.cluster",
            ),
        ),
        migrations.AddField(
            model_name="job",
            name="encrypted_log_masks",
            field=gpuportal.core.encryption.CiphertextField(blank=True),
        ),
        migrations.AddField(
            model_name="job",
            name="encrypted_variables",
            field=gpuportal.core.encryption.CiphertextField(blank=True),
        ),
        migrations.AddField(
            model_name="job",
            name="engine_error",
            field=models.TextField(blank=True),
        ),
        migrations.AddField(
            model_name="job",
            name="has_sweeps_variables",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="job",
            name="key",
            field=models.CharField(default="", editable=False, max_length=40),
        ),
        migrations.AddField(
            model_name="job",
            name="secrets",
            field=models.JSONField(blank=True, default=list),
        ),
        migrations.AddField(
            model_name="job",
            name="variable_names",
            field=models.JSONField(blank=True, default=list),
        ),
        migrations.AddField(
            model_name="run",
            name="engine_error",
            field=models.TextField(blank=True),
        ),
        migrations.AddField(
            model_name="run",
            name="save_token",
            field=models.CharField(blank=True, db_index=True, default="", editable=False, max_length=150),
        ),
        migrations.AddField(
            model_name="sweep",
            name="encrypted_variables",
            field=gpuportal.core.encryption.CiphertextField(blank=True),
        ),
        migrations.AddField(
            model_name="sweep",
            name="excluded_nodes",
            field=models.JSONField(blank=True, default=list),
        ),
        migrations.AddField(
            model_name="sweep",
            name="variable_names",
            field=models.JSONField(blank=True, default=list),
        ),
        migrations.AddField(
            model_name="secret",
            name="owner",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="secrets",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddConstraint(
            model_name="secret",
            constraint=models.UniqueConstraint(fields=("owner", "name"), name="one_secret_per_name"),
        ),
    ]
