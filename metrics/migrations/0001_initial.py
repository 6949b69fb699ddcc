import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import gpuportal.core.clock


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("budgets", "0002_initial"),
        ("scheduling", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="DaySoFar",
            fields=[
                (
                    "pool",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="budgets.pool",
                    ),
                ),
                ("at", models.DateTimeField()),
                ("levels", models.JSONField()),
                ("details", models.JSONField()),
            ],
            options={
                "verbose_name_plural": "days so far",
            },
        ),
        migrations.CreateModel(
            name="Feed",
            fields=[
                (
                    "cluster",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="feed",
                        serialize=False,
                        to="scheduling.cluster",
                    ),
                ),
                (
                    "exporter_url",
                    models.CharField(
                        blank=True,
                        help_text="Such as http://{node}:9400/metrics, where {node} stands for each node. Without {node}, one address must serve all nodes, as Prometheus's /federate does. Leave it empty to use collectors.",
                        max_length=1000,
                        verbose_name="dcgm-exporter's address",
                    ),
                ),
                ("error", models.TextField(blank=True)),
            ],
        ),
        migrations.CreateModel(
            name="NodeWatch",
            fields=[
                (
                    "node",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="scheduling.node",
                    ),
                ),
                ("at", models.DateTimeField()),
                ("packed", models.TextField(default="{}")),
            ],
            options={
                "verbose_name_plural": "node watches",
            },
        ),
        migrations.CreateModel(
            name="Summing",
            fields=[
                (
                    "pool",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="budgets.pool",
                    ),
                ),
                ("time_zone", models.CharField(max_length=64)),
                ("version", models.PositiveBigIntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="Flag",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("parked", "Parked"),
                            ("underused", "Underused"),
                            ("stray", "Stray process"),
                        ],
                        max_length=20,
                    ),
                ),
                ("pid", models.PositiveIntegerField(blank=True, null=True)),
                ("unix_account", models.CharField(blank=True, max_length=320)),
                ("program", models.CharField(blank=True, max_length=320)),
                ("idle_gpus", models.PositiveIntegerField(default=0)),
                ("since", models.DateTimeField()),
                ("raised_at", models.DateTimeField(default=gpuportal.core.clock.now)),
                ("stop_at", models.DateTimeField(blank=True, null=True)),
                ("cleared_at", models.DateTimeField(blank=True, db_index=True, null=True)),
                (
                    "cluster",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="scheduling.cluster"
                    ),
                ),
                (
                    "gpu",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="scheduling.gpu",
                    ),
                ),
                (
                    "outside_run",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="scheduling.outsiderun",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="flags",
                        to="scheduling.run",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="WhatIf",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("description", models.TextField()),
                ("weights_before", models.JSONField()),
                ("weights_after", models.JSONField()),
                ("created_at", models.DateTimeField(default=gpuportal.core.clock.now)),
                ("progress", models.PositiveSmallIntegerField(default=0)),
                ("heard_at", models.DateTimeField(default=gpuportal.core.clock.now)),
                ("result", models.JSONField(blank=True, null=True)),
                (
                    "asked_by",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "request",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="what_ifs",
                        to="budgets.request",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="AllocationActivity",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("lineage", models.CharField(max_length=400)),
                ("sampled_gpu_seconds", models.PositiveBigIntegerField(default=0)),
                ("idle_gpu_seconds", models.PositiveBigIntegerField(default=0)),
                (
                    "allocation",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="budgets.allocation",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "allocation activities",
                "constraints": [
                    models.UniqueConstraint(
                        fields=("allocation", "lineage"), name="one_activity_per_payer_and_place"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Exemption",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("asked_at", models.DateTimeField(default=gpuportal.core.clock.now)),
                ("reason", models.CharField(max_length=500)),
                ("length_s", models.PositiveIntegerField()),
                ("decided_at", models.DateTimeField(blank=True, null=True)),
                ("expires_at", models.DateTimeField(blank=True, null=True)),
                (
                    "asked_by",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "decided_by",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "job",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="exemptions",
                        to="scheduling.job",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("decided_at", None)), fields=("job",), name="one_ask_per_job"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="NodeHour",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("at", models.DateTimeField(db_index=True)),
                ("until", models.DateTimeField()),
                ("packed", models.TextField()),
                (
                    "node",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="scheduling.node",
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("node", "at"), name="one_mean_per_hour")],
            },
        ),
        migrations.CreateModel(
            name="NodeSample",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("at", models.DateTimeField(db_index=True)),
                ("packed", models.TextField()),
                ("digested", models.BooleanField(default=False)),
                (
                    "node",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="scheduling.node",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("digested", False)), fields=["at"], name="samples_to_digest"
                    )
                ],
                "constraints": [models.UniqueConstraint(fields=("node", "at"), name="one_sample_per_moment")],
            },
        ),
        migrations.CreateModel(
            name="RunActivity",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("day", models.DateField(db_index=True)),
                ("busy_gpu_seconds", models.PositiveBigIntegerField(default=0)),
                ("idle_gpu_seconds", models.PositiveBigIntegerField(default=0)),
                (
                    "outside_run",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="activity",
                        to="scheduling.outsiderun",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="activity",
                        to="scheduling.run",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "run activities",
                "constraints": [
                    models.UniqueConstraint(fields=("run", "day"), name="one_activity_per_run_and_day"),
                    models.UniqueConstraint(
                        fields=("outside_run", "day"), name="one_activity_per_outside_run_and_day"
                    ),
                    models.CheckConstraint(
                        condition=models.Q(("run", None), ("outside_run", None), _connector="XOR"),
                        name="activity_of_one_holder",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="RunningTotal",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("day", models.DateField()),
                ("levels", models.JSONField()),
                ("details", models.JSONField()),
                (
                    "pool",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="running_totals",
                        to="budgets.pool",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("pool", "day"), name="one_total_per_pool_and_day")
                ],
            },
        ),
        migrations.CreateModel(
            name="Subscription",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("sent_until", models.DateField(blank=True, null=True)),
                (
                    "account",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="budgets.account"
                    ),
                ),
                (
                    "pool",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="budgets.pool"
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="subscriptions",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("user", "pool", "account"), name="one_subscription")
                ],
            },
        ),
    ]
