import django.core.validators
import django.db.models.deletion
from django.db import migrations, models

import gpuportal.core.clock


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="GroupRule",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("group", models.CharField(help_text="Exactly as the provider names it.", max_length=255)),
                (
                    "role",
                    models.CharField(
                        choices=[
                            ("member", "Member of a project"),
                            ("manager", "Manager of an account"),
                            ("visitor", "May sign in and look"),
                            ("trusted", "Trusted"),
                            ("on_call", "On-call"),
                            ("administrator", "Administrator"),
                        ],
                        max_length=20,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="LedgerEntry",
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
                            ("grant", "Grant"),
                            ("cut", "Cut"),
                            ("hand_back", "Hand-back"),
                            ("transfer", "Transfer"),
                            ("charge", "Charge"),
                            ("refund", "Refund"),
                        ],
                        max_length=20,
                    ),
                ),
                ("gpu_seconds", models.BigIntegerField()),
                ("at", models.DateTimeField()),
                ("run_id", models.BigIntegerField(blank=True, db_index=True, null=True)),
                ("note", models.TextField(blank=True)),
            ],
            options={
                "verbose_name_plural": "ledger entries",
            },
        ),
        migrations.CreateModel(
            name="Membership",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "role",
                    models.CharField(
                        choices=[("member", "Member"), ("manager", "Manager")],
                        default="member",
                        max_length=10,
                    ),
                ),
                ("is_default", models.BooleanField(default=False)),
                ("from_group", models.BooleanField(default=False)),
                (
                    "role_by_hand",
                    models.CharField(
                        blank=True, choices=[("member", "Member"), ("manager", "Manager")], max_length=10
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Outcome",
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
                            ("paper", "Paper"),
                            ("model", "Model"),
                            ("data_set", "Data set"),
                            ("other", "Other"),
                        ],
                        max_length=10,
                    ),
                ),
                ("title", models.CharField(max_length=300)),
                (
                    "link",
                    models.URLField(
                        blank=True,
                        max_length=1000,
                        validators=[django.core.validators.URLValidator(["http", "https"])],
                    ),
                ),
                ("created_at", models.DateTimeField(default=gpuportal.core.clock.now)),
            ],
        ),
        migrations.CreateModel(
            name="Pool",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.SlugField(help_text="Short, such as h100.", max_length=40, unique=True)),
                (
                    "gpus",
                    models.PositiveIntegerField(
                        help_text="The weights granted at the top of the tree add up to this at most.",
                        validators=[django.core.validators.MaxValueValidator(1000000)],
                        verbose_name="GPUs offered",
                    ),
                ),
                ("settled_at", models.DateTimeField(default=gpuportal.core.clock.now, editable=False)),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Rate",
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
                            ("grant", "Grant"),
                            ("cut", "Cut"),
                            ("hand_back", "Hand-back"),
                            ("transfer", "Transfer"),
                            ("loan", "Loan"),
                            ("move", "Move"),
                            ("spent", "Spent"),
                        ],
                        default="grant",
                        max_length=10,
                    ),
                ),
                ("starts_at", models.DateTimeField()),
                ("ends_at", models.DateTimeField(db_index=True)),
                ("weight", models.FloatField()),
                ("gpu_seconds", models.FloatField(default=0)),
                ("made_at", models.DateTimeField(default=gpuportal.core.clock.now)),
                ("note", models.TextField(blank=True)),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Remark",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("step", models.TextField(blank=True)),
                ("text", models.TextField(blank=True)),
                ("at", models.DateTimeField(default=gpuportal.core.clock.now)),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Request",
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
                            ("new", "Request"),
                            ("top_up", "Top-up"),
                            ("extension", "Extension"),
                            ("renewal", "Renewal"),
                        ],
                        default="new",
                        max_length=10,
                    ),
                ),
                ("new_project", models.CharField(blank=True, max_length=100)),
                ("first_day", models.DateField()),
                ("last_day", models.DateField()),
                ("gpu_seconds", models.PositiveBigIntegerField()),
                ("purpose", models.TextField(blank=True)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("draft", "Draft"),
                            ("pending", "Pending"),
                            ("changes_asked", "Changes asked"),
                            ("approved", "Approved"),
                            ("refused", "Refused"),
                            ("withdrawn", "Withdrawn"),
                        ],
                        db_index=True,
                        default="draft",
                        max_length=20,
                    ),
                ),
                ("version", models.PositiveIntegerField(default=1)),
                ("submission_key", models.CharField(blank=True, max_length=100)),
                ("created_at", models.DateTimeField(default=gpuportal.core.clock.now)),
                ("sent_at", models.DateTimeField(blank=True, null=True)),
                ("decided_at", models.DateTimeField(blank=True, null=True)),
                ("decision_reason", models.TextField(blank=True)),
                ("approved_first_day", models.DateField(blank=True, null=True)),
                ("approved_last_day", models.DateField(blank=True, null=True)),
                ("approved_gpu_seconds", models.PositiveBigIntegerField(blank=True, null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Revision",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("day", models.DateField()),
            ],
        ),
        migrations.CreateModel(
            name="Account",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "name",
                    models.CharField(
                        max_length=100,
                        validators=[
                            django.core.validators.RegexValidator(
                                "/", "A name cannot hold a slash.", inverse_match=True
                            )
                        ],
                    ),
                ),
                ("is_project", models.BooleanField(default=False)),
                ("archived_at", models.DateTimeField(blank=True, null=True)),
                ("path", models.TextField(blank=True, editable=False)),
                ("lineage", models.CharField(blank=True, db_index=True, editable=False, max_length=400)),
                (
                    "parent",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="children",
                        to="budgets.account",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Allocation",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("starts_at", models.DateTimeField()),
                ("ends_at", models.DateTimeField(db_index=True)),
                ("created_at", models.DateTimeField(default=gpuportal.core.clock.now)),
                ("is_planned", models.BooleanField(default=False)),
                ("spent_at", models.DateTimeField(blank=True, null=True)),
                ("granted", models.BigIntegerField(default=0)),
                ("charged", models.BigIntegerField(default=0)),
                (
                    "account",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="allocations",
                        to="budgets.account",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="FundedInterval",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("run_id", models.BigIntegerField(db_index=True)),
                ("lineage", models.CharField(max_length=400)),
                ("gpus", models.PositiveIntegerField()),
                ("starts_at", models.DateTimeField()),
                ("ends_at", models.DateTimeField(blank=True, db_index=True, null=True)),
                ("slice_ends_at", models.DateTimeField()),
                ("grace_s", models.PositiveIntegerField()),
                (
                    "allocation",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="funded_intervals",
                        to="budgets.allocation",
                    ),
                ),
            ],
        ),
    ]
