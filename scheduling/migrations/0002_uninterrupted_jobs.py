import django.core.validators
import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("scheduling", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.RenameField(model_name="job", old_name="waits_for", new_name="wait_subject"),
        migrations.RemoveField(
            model_name="poolsettings",
            name="long_slice_percent",
        ),
        migrations.RenameField(
            model_name="poolsettings", old_name="max_long_slice_s", new_name="default_limit_s"
        ),
        migrations.AddField(
            model_name="job",
            name="has_saved",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="job",
            name="lost_run_s",
            field=models.PositiveBigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="job",
            name="says_resumable",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="job",
            name="wait_kind",
            field=models.CharField(blank=True, max_length=20),
        ),
        migrations.AddField(
            model_name="job",
            name="wait_until",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="poolsettings",
            name="covered_s",
            field=models.PositiveIntegerField(
                default=3600,
                validators=[django.core.validators.MinValueValidator(1)],
                verbose_name="an uninterrupted job starts if the budget covers",
            ),
        ),
        migrations.AlterField(
            model_name="poolsettings",
            name="default_limit_s",
            field=models.PositiveIntegerField(
                default=259200,
                help_text="After that it runs on, like a run past its slice.",
                validators=[django.core.validators.MinValueValidator(1)],
                verbose_name="protection of an uninterrupted job that names no time limit",
            ),
        ),
        migrations.AddField(
            model_name="poolsettings",
            name="gang_wait_s",
            field=models.PositiveIntegerField(
                default=3600,
                help_text="If slices would keep it waiting for longer, smaller runs past their slices move aside.",
                verbose_name="longest wait of a gang within its share",
            ),
        ),
        migrations.AddField(
            model_name="poolsettings",
            name="kept_for_absent_percent",
            field=models.FloatField(
                default=25.0,
                help_text="Higher lets a returning team start sooner, and leaves more GPUs idle while nobody slices.",
                validators=[
                    django.core.validators.MinValueValidator(0),
                    django.core.validators.MaxValueValidator(100),
                ],
                verbose_name="percent of an absent account's weight that uninterrupted jobs leave",
            ),
        ),
        migrations.AddField(
            model_name="poolsettings",
            name="max_limit_s",
            field=models.PositiveIntegerField(
                blank=True,
                help_text="A job that asks for more is refused. If empty, there is no longest.",
                null=True,
                validators=[django.core.validators.MinValueValidator(1)],
                verbose_name="longest time limit of an uninterrupted job",
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="later_stops",
            field=models.JSONField(blank=True, default=list),
        ),
        migrations.AddField(
            model_name="run",
            name="protection_s",
            field=models.PositiveBigIntegerField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="thrown_away_since",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="warned_ahead_s",
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="run",
            name="warned_unsaved",
            field=models.BooleanField(default=False),
        ),
        migrations.AlterField(
            model_name="job",
            name="slice_s",
            field=models.PositiveIntegerField(blank=True, null=True),
        ),
        migrations.AlterField(
            model_name="run",
            name="outcome",
            field=models.CharField(
                blank=True,
                choices=[
                    ("finished", "Finished"),
                    ("failed", "Failed"),
                    ("preempted", "Preempted"),
                    ("cancelled", "Cancelled"),
                    ("timed_out", "Reached its time limit"),
                    ("failed_to_start", "Failed to start"),
                    ("lost", "Lost"),
                    ("requeued", "Requeued"),
                    ("unclear", "May have finished"),
                ],
                max_length=20,
            ),
        ),
        migrations.CreateModel(
            name="JobEvent",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("at", models.DateTimeField()),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("started", "Started"),
                            ("requeued", "Back in line"),
                            ("held", "Put on hold"),
                            ("released", "Released"),
                            ("finished", "Finished"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                            ("preempted", "Preempted for good"),
                            ("notice", "Given notice"),
                            ("changed", "Changed"),
                            ("protection", "Protection changed"),
                            ("funding", "Funding changed"),
                            ("warning", "Warned"),
                        ],
                        max_length=20,
                    ),
                ),
                (
                    "old_state",
                    models.CharField(
                        choices=[
                            ("waiting", "Waiting"),
                            ("held", "On hold"),
                            ("running", "Running"),
                            ("finished", "Finished"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                            ("preempted", "Preempted"),
                        ],
                        max_length=20,
                    ),
                ),
                (
                    "new_state",
                    models.CharField(
                        choices=[
                            ("waiting", "Waiting"),
                            ("held", "On hold"),
                            ("running", "Running"),
                            ("finished", "Finished"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                            ("preempted", "Preempted"),
                        ],
                        max_length=20,
                    ),
                ),
                (
                    "stop",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("preemption", "Preemption"),
                            ("drill", "Drill"),
                            ("cancel", "Cancel"),
                            ("time_limit", "Time Limit"),
                            ("failed_start", "Failed Start"),
                            ("replacement", "Replacement"),
                            ("emergency", "Emergency"),
                            ("parked", "Parked"),
                        ],
                        max_length=20,
                    ),
                ),
                ("note", models.TextField(blank=True)),
                (
                    "actor",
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
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="events",
                        to="scheduling.job",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="events",
                        to="scheduling.run",
                    ),
                ),
            ],
        ),
        migrations.DeleteModel(
            name="LongSlices",
        ),
    ]
