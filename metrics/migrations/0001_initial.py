import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import gpuportal.core.clock


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("budgets", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Activity",
            fields=[
                (
                    "interval",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="budgets.fundedinterval",
                    ),
                ),
                ("sampled_until", models.DateTimeField()),
                ("sampled_gpu_seconds", models.PositiveBigIntegerField(default=0)),
                ("idle_gpu_seconds", models.PositiveBigIntegerField(default=0)),
            ],
            options={
                "verbose_name_plural": "activities",
            },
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
    ]
