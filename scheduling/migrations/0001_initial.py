import django.core.validators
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
            name="Dispatcher",
            fields=[
                (
                    "pool",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="dispatcher",
                        serialize=False,
                        to="budgets.pool",
                    ),
                ),
                ("holder", models.CharField(blank=True, max_length=32)),
                ("taken_at", models.DateTimeField(blank=True, null=True)),
                ("woken", models.BooleanField(default=False)),
                ("boot_id", models.CharField(blank=True, max_length=36)),
                ("booted_at", models.FloatField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="Forecast",
            fields=[
                (
                    "pool",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="forecast",
                        serialize=False,
                        to="budgets.pool",
                    ),
                ),
                ("made_at", models.DateTimeField()),
                ("starts", models.JSONField(blank=True, default=dict)),
                ("looked_until", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Heartbeat",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Job",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(blank=True, max_length=100)),
                (
                    "image",
                    models.CharField(
                        blank=True,
                        max_length=500,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A[A-Za-z0-9][\\w./:@+-]*\\Z", "That is not the name of an image."
                            )
                        ],
                    ),
                ),
                (
                    "command",
                    models.TextField(
                        blank=True, validators=[django.core.validators.MaxLengthValidator(65536)]
                    ),
                ),
                ("built_in", models.CharField(blank=True, max_length=30)),
                ("working_directory", models.CharField(blank=True, max_length=4096)),
                ("environment", models.JSONField(blank=True, default=dict)),
                (
                    "gpus",
                    models.PositiveIntegerField(
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(1000000),
                        ],
                        verbose_name="GPUs",
                    ),
                ),
                (
                    "gpus_per_node",
                    models.PositiveSmallIntegerField(
                        default=0,
                        validators=[django.core.validators.MaxValueValidator(1024)],
                        verbose_name="GPUs per node",
                    ),
                ),
                (
                    "cpus_per_gpu",
                    models.PositiveSmallIntegerField(
                        default=0,
                        validators=[django.core.validators.MaxValueValidator(1024)],
                        verbose_name="CPUs per GPU",
                    ),
                ),
                (
                    "memory_gb_per_gpu",
                    models.FloatField(
                        default=0,
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(16384),
                        ],
                    ),
                ),
                ("labels", models.JSONField(blank=True, default=list)),
                ("excluded_nodes", models.JSONField(blank=True, default=list)),
                ("slice_s", models.PositiveIntegerField()),
                ("grace_s", models.PositiveIntegerField()),
                (
                    "notice_signal",
                    models.CharField(
                        choices=[
                            ("SIGTERM", "SIGTERM and the file"),
                            ("SIGINT", "SIGINT and the file"),
                            ("SIGUSR1", "SIGUSR1 and the file"),
                            ("SIGUSR2", "SIGUSR2 and the file"),
                            ("none", "The file alone"),
                        ],
                        default="SIGTERM",
                        max_length=20,
                    ),
                ),
                ("resumable", models.BooleanField(default=True)),
                ("funded", models.BooleanField(default=True)),
                (
                    "priority",
                    models.IntegerField(
                        default=0,
                        validators=[
                            django.core.validators.MinValueValidator(-1000),
                            django.core.validators.MaxValueValidator(1000),
                        ],
                    ),
                ),
                ("time_limit_s", models.PositiveIntegerField(blank=True, null=True)),
                (
                    "retries",
                    models.PositiveSmallIntegerField(
                        default=0, validators=[django.core.validators.MaxValueValidator(100)]
                    ),
                ),
                (
                    "state",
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
                        default="waiting",
                        max_length=20,
                    ),
                ),
                ("submission_key", models.CharField(blank=True, max_length=100)),
                ("submitted_at", models.DateTimeField(db_index=True, default=gpuportal.core.clock.now)),
                ("requeued_at", models.DateTimeField(blank=True, null=True)),
                ("ended_at", models.DateTimeField(blank=True, null=True)),
                ("exit_code", models.IntegerField(blank=True, null=True)),
                ("note", models.TextField(blank=True)),
                ("run_count", models.PositiveIntegerField(default=0)),
                ("ran_s", models.PositiveBigIntegerField(default=0)),
                ("retries_used", models.PositiveSmallIntegerField(default=0)),
                ("failed_starts", models.PositiveSmallIntegerField(default=0)),
                ("avoided_nodes", models.JSONField(blank=True, default=list)),
                ("not_before", models.DateTimeField(blank=True, null=True)),
                ("submission_id", models.CharField(blank=True, max_length=40)),
                ("in_engine", models.BooleanField(default=False)),
                ("waits_for", models.TextField(blank=True)),
                ("engine_limit_s", models.PositiveIntegerField(blank=True, null=True)),
                ("terms_note", models.TextField(blank=True)),
            ],
        ),
        migrations.CreateModel(
            name="Plan",
            fields=[
                (
                    "pool",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="plan",
                        serialize=False,
                        to="budgets.pool",
                    ),
                ),
                ("made_at", models.DateTimeField(default=gpuportal.core.clock.now)),
                ("queue", models.JSONField(blank=True, default=list)),
                ("reasons", models.JSONField(blank=True, default=list)),
                ("figures", models.JSONField(blank=True, default=list)),
            ],
        ),
        migrations.CreateModel(
            name="PoolSettings",
            fields=[
                (
                    "pool",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="settings",
                        serialize=False,
                        to="budgets.pool",
                    ),
                ),
                (
                    "min_slice_s",
                    models.PositiveIntegerField(
                        default=300,
                        validators=[django.core.validators.MinValueValidator(1)],
                        verbose_name="shortest slice",
                    ),
                ),
                ("max_slice_s", models.PositiveIntegerField(default=28800, verbose_name="longest slice")),
                (
                    "max_long_slice_s",
                    models.PositiveIntegerField(
                        default=259200, verbose_name="longest slice that a manager can allow"
                    ),
                ),
                (
                    "long_slice_percent",
                    models.FloatField(
                        default=25.0,
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(100),
                        ],
                        verbose_name="percent of the pool that long slices may hold",
                    ),
                ),
                ("max_grace_s", models.PositiveIntegerField(default=300, verbose_name="longest grace")),
                (
                    "spare_max_grace_s",
                    models.PositiveIntegerField(default=60, verbose_name="longest grace of a spare run"),
                ),
                (
                    "standing_window_s",
                    models.PositiveIntegerField(
                        default=604800,
                        validators=[
                            django.core.validators.MinValueValidator(60),
                            django.core.validators.MaxValueValidator(7776000),
                        ],
                        verbose_name="standing looks back over",
                    ),
                ),
                (
                    "gap_hours",
                    models.FloatField(
                        default=5.0,
                        help_text="The lead that preempting on standing alone needs. A wider gap means longer turns.",
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(10000),
                        ],
                        verbose_name="gap, in hours of weight",
                    ),
                ),
                (
                    "patience_s",
                    models.PositiveIntegerField(
                        default=220,
                        help_text="While short runs come and go, a job waits up to this long for free GPUs before it preempts.",
                        verbose_name="patience",
                    ),
                ),
                (
                    "quick_max_gpus",
                    models.PositiveSmallIntegerField(default=2, verbose_name="most GPUs of a quick job"),
                ),
                (
                    "quick_max_slice_s",
                    models.PositiveIntegerField(default=900, verbose_name="longest slice of a quick job"),
                ),
                (
                    "quick_reserve_percent",
                    models.FloatField(
                        default=0.5,
                        help_text="Rounded down to whole GPUs, so a small pool keeps none.",
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(100),
                        ],
                        verbose_name="percent of the pool kept free for quick jobs",
                    ),
                ),
                (
                    "handover_s",
                    models.PositiveIntegerField(
                        default=30,
                        help_text="What a promise allows for seeing that GPUs are free and starting the next job.",
                        verbose_name="allowance for a handover",
                    ),
                ),
                (
                    "stuck_after_s",
                    models.PositiveIntegerField(
                        default=120,
                        help_text="Counted from the end of its grace. The job that waits for it is then planned elsewhere.",
                        verbose_name="a run is stuck after",
                    ),
                ),
                (
                    "start_deadline_s",
                    models.PositiveIntegerField(
                        default=120,
                        validators=[django.core.validators.MinValueValidator(5)],
                        verbose_name="a start has failed after",
                    ),
                ),
                (
                    "start_attempts",
                    models.PositiveSmallIntegerField(
                        default=3,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(20),
                        ],
                        verbose_name="failed starts before a job fails",
                    ),
                ),
                (
                    "auto_drain_percent",
                    models.FloatField(
                        default=5,
                        help_text="Rounded up. Beyond it, on-call is only alerted. 0 turns automatic draining off.",
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(100),
                        ],
                        verbose_name="percent of the nodes that faults may drain",
                    ),
                ),
                (
                    "replacement_s",
                    models.PositiveIntegerField(
                        default=1800,
                        validators=[django.core.validators.MaxValueValidator(86400)],
                        verbose_name="a gang that lost a node keeps the others for",
                    ),
                ),
                (
                    "log_stall_s",
                    models.PositiveIntegerField(
                        default=1800,
                        help_text="On-call is then alerted. 0s turns that off.",
                        verbose_name="a gang's log has stalled after",
                    ),
                ),
                (
                    "parked_after_s",
                    models.PositiveIntegerField(
                        default=3600,
                        help_text="This long with all of its GPUs idle.",
                        validators=[
                            django.core.validators.MinValueValidator(60),
                            django.core.validators.MaxValueValidator(2592000),
                        ],
                        verbose_name="a run is parked after",
                    ),
                ),
                (
                    "stop_parked",
                    models.BooleanField(
                        default=False,
                        help_text="After a second warning, and never inside a slice.",
                        verbose_name="stop parked runs",
                    ),
                ),
                (
                    "parked_warning_s",
                    models.PositiveIntegerField(
                        default=1800,
                        validators=[
                            django.core.validators.MinValueValidator(60),
                            django.core.validators.MaxValueValidator(2592000),
                        ],
                        verbose_name="time after each warning of a parked run",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "pool settings",
            },
        ),
        migrations.CreateModel(
            name="Cluster",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.SlugField(max_length=40, unique=True)),
                (
                    "backend",
                    models.CharField(
                        choices=[("local", "This machine"), ("slurm", "Slurm"), ("kubernetes", "Kubernetes")],
                        default="local",
                        max_length=20,
                    ),
                ),
                ("options", models.JSONField(blank=True, default=dict)),
                ("governed_since", models.DateTimeField(blank=True, null=True)),
                ("handed_back", models.BooleanField(default=False)),
                ("observed_at", models.DateTimeField(blank=True, null=True)),
                ("error", models.TextField(blank=True)),
                (
                    "pool",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="clusters",
                        to="budgets.pool",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Estimate",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("question", models.JSONField()),
                ("digest", models.CharField(db_index=True, max_length=64)),
                ("asked_at", models.DateTimeField(db_index=True, default=gpuportal.core.clock.now)),
                ("answered_at", models.DateTimeField(blank=True, null=True)),
                ("starts_at", models.DateTimeField(blank=True, null=True)),
                ("looked_until", models.DateTimeField(blank=True, null=True)),
                (
                    "pool",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="budgets.pool"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Replacement",
            fields=[
                (
                    "job",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="scheduling.job",
                    ),
                ),
                ("healthy_nodes", models.JSONField()),
                ("until", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Reservation",
            fields=[
                (
                    "job",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="reservation",
                        serialize=False,
                        to="scheduling.job",
                    ),
                ),
                ("placement", models.JSONField()),
                ("promised_at", models.DateTimeField()),
                ("earmarked", models.BooleanField(default=False)),
                ("displaced", models.JSONField(blank=True, default=list)),
                ("position", models.PositiveIntegerField(default=0)),
            ],
        ),
        migrations.AddField(
            model_name="job",
            name="cluster",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="jobs",
                to="scheduling.cluster",
            ),
        ),
        migrations.AddField(
            model_name="job",
            name="owner",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="jobs", to=settings.AUTH_USER_MODEL
            ),
        ),
        migrations.AddField(
            model_name="job",
            name="pool",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="jobs", to="budgets.pool"
            ),
        ),
        migrations.AddField(
            model_name="job",
            name="project",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="jobs", to="budgets.account"
            ),
        ),
        migrations.CreateModel(
            name="Node",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(db_index=True, max_length=253)),
                ("cpus", models.PositiveIntegerField(default=0)),
                ("memory_mb", models.PositiveIntegerField(default=0)),
                ("outside_cpus", models.PositiveIntegerField(default=0)),
                ("outside_memory_mb", models.PositiveIntegerField(default=0)),
                ("reserved", models.JSONField(blank=True, default=list)),
                ("labels", models.JSONField(blank=True, default=list)),
                ("switch", models.CharField(blank=True, max_length=100)),
                ("address", models.CharField(blank=True, max_length=253)),
                ("reachable", models.BooleanField(default=True)),
                ("closed_because", models.TextField(blank=True)),
                ("installed_gpus", models.PositiveIntegerField(default=0)),
                ("usable_gpus", models.PositiveIntegerField(default=0)),
                ("gpus_digest", models.CharField(blank=True, max_length=64)),
                ("drained_at", models.DateTimeField(blank=True, null=True)),
                ("drain_reason", models.TextField(blank=True)),
                ("emptied_at", models.DateTimeField(blank=True, null=True)),
                ("resumed_at", models.DateTimeField(blank=True, null=True)),
                (
                    "cluster",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="nodes",
                        to="scheduling.cluster",
                    ),
                ),
                (
                    "drained_by",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Maintenance",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("starts_at", models.DateTimeField()),
                ("ends_at", models.DateTimeField(db_index=True)),
                ("reason", models.TextField()),
                (
                    "planned_by",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "pool",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="maintenance",
                        to="budgets.pool",
                    ),
                ),
                ("nodes", models.ManyToManyField(related_name="maintenance", to="scheduling.node")),
            ],
            options={
                "verbose_name_plural": "maintenance",
            },
        ),
        migrations.CreateModel(
            name="Gpu",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("index", models.PositiveSmallIntegerField()),
                ("uuid", models.CharField(max_length=100)),
                ("model", models.CharField(max_length=100)),
                ("virtual", models.BooleanField(default=False)),
                ("healthy", models.BooleanField(default=True)),
                ("outside_holder", models.TextField(blank=True)),
                (
                    "node",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="gpus", to="scheduling.node"
                    ),
                ),
            ],
            options={
                "verbose_name": "GPU",
            },
        ),
        migrations.CreateModel(
            name="NodeState",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("starts_at", models.DateTimeField()),
                ("ends_at", models.DateTimeField(blank=True, db_index=True, null=True)),
                ("installed_gpus", models.PositiveIntegerField()),
                ("out_of_service_gpus", models.PositiveIntegerField(default=0)),
                (
                    "cause",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("unreachable", "Unreachable"),
                            ("maintenance", "Maintenance"),
                            ("drained", "Drained"),
                            ("faulty", "Faulty GPUs"),
                        ],
                        max_length=20,
                    ),
                ),
                ("reason", models.TextField(blank=True)),
                (
                    "node",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="states",
                        to="scheduling.node",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="OutsideRun",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=100)),
                ("name", models.CharField(max_length=300)),
                ("owner", models.CharField(max_length=300)),
                ("account", models.CharField(blank=True, max_length=300)),
                ("gpus", models.PositiveIntegerField()),
                ("nodes", models.JSONField(default=list)),
                ("started_at", models.DateTimeField()),
                ("ended_at", models.DateTimeField(blank=True, null=True)),
                (
                    "cluster",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="outside_runs",
                        to="scheduling.cluster",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Pause",
            fields=[
                (
                    "pool",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="pause",
                        serialize=False,
                        to="budgets.pool",
                    ),
                ),
                ("since", models.DateTimeField(default=gpuportal.core.clock.now)),
                ("reason", models.TextField()),
                (
                    "paused_by",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Run",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("number", models.PositiveIntegerField()),
                ("key", models.CharField(max_length=60, unique=True)),
                ("unix_account", models.CharField(blank=True, max_length=32)),
                ("placement", models.JSONField()),
                ("started_at", models.DateTimeField(db_index=True)),
                ("slice_ends_at", models.DateTimeField()),
                ("funded", models.BooleanField()),
                ("quick", models.BooleanField(default=False)),
                ("displaced", models.JSONField(blank=True, default=list)),
                ("promised_at", models.DateTimeField(blank=True, null=True)),
                ("start_reason", models.JSONField(blank=True, null=True)),
                ("launched", models.BooleanField(default=False)),
                ("was_kept_waiting", models.BooleanField(default=False)),
                ("cpus_per_gpu", models.PositiveIntegerField(default=0)),
                ("memory_mb_per_gpu", models.PositiveIntegerField(default=0)),
                ("engine_run", models.CharField(blank=True, db_index=True, max_length=100)),
                ("log_path", models.TextField(blank=True)),
                ("log_size", models.PositiveBigIntegerField(default=0)),
                ("log_grew_at", models.DateTimeField(blank=True, null=True)),
                ("parked_since", models.DateTimeField(blank=True, null=True)),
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
                ("stop_reason", models.JSONField(blank=True, null=True)),
                ("noticed_at", models.DateTimeField(blank=True, null=True)),
                ("kill_at", models.DateTimeField(blank=True, null=True)),
                ("notice_sent", models.BooleanField(default=False)),
                ("ended_at", models.DateTimeField(blank=True, db_index=True, null=True)),
                (
                    "outcome",
                    models.CharField(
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
                        ],
                        max_length=20,
                    ),
                ),
                ("exit_code", models.IntegerField(blank=True, null=True)),
                ("error", models.TextField(blank=True)),
                ("failed_node", models.CharField(blank=True, max_length=253)),
                ("had_fault", models.BooleanField(default=False)),
                ("saved", models.BooleanField(blank=True, null=True)),
                ("saved_at", models.DateTimeField(blank=True, null=True)),
                ("needs_clean_up", models.BooleanField(default=False)),
                (
                    "cluster",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="runs",
                        to="scheduling.cluster",
                    ),
                ),
                (
                    "job",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="runs", to="scheduling.job"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Holding",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("released", models.BooleanField(default=False)),
                (
                    "gpu",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="holdings",
                        to="scheduling.gpu",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="holdings",
                        to="scheduling.run",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Sweep",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="sweeps",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="job",
            name="sweep",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="jobs",
                to="scheduling.sweep",
            ),
        ),
        migrations.CreateModel(
            name="Demand",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("lineage", models.CharField(max_length=400)),
                ("gpus", models.PositiveIntegerField()),
                ("starts_at", models.DateTimeField()),
                ("ends_at", models.DateTimeField(blank=True, db_index=True, null=True)),
                (
                    "job",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="demands",
                        to="scheduling.job",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("ends_at", None)), fields=("job",), name="one_demand_per_job"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="LongSlices",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("slice_s", models.PositiveIntegerField()),
                (
                    "pool",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="budgets.pool"
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="long_slices",
                        to="budgets.account",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "long slices",
                "constraints": [
                    models.UniqueConstraint(fields=("pool", "project"), name="one_leave_per_project")
                ],
            },
        ),
        migrations.AddConstraint(
            model_name="node",
            constraint=models.UniqueConstraint(fields=("cluster", "name"), name="one_node_per_name"),
        ),
        migrations.AddConstraint(
            model_name="gpu",
            constraint=models.UniqueConstraint(fields=("node", "index"), name="one_gpu_per_index"),
        ),
        migrations.AddConstraint(
            model_name="nodestate",
            constraint=models.UniqueConstraint(
                condition=models.Q(("ends_at", None)), fields=("node",), name="one_state_per_node"
            ),
        ),
        migrations.AddIndex(
            model_name="outsiderun",
            index=models.Index(fields=["cluster", "key"], name="scheduling__cluster_6b4e2d_idx"),
        ),
        migrations.AddIndex(
            model_name="outsiderun",
            index=models.Index(fields=["cluster", "ended_at"], name="scheduling__cluster_5c5577_idx"),
        ),
        migrations.AddConstraint(
            model_name="outsiderun",
            constraint=models.UniqueConstraint(
                condition=models.Q(("ended_at", None)),
                fields=("cluster", "key"),
                name="one_live_outside_run_per_key",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(condition=models.Q(("ended_at", None)), fields=["cluster"], name="live_runs"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("needs_clean_up", True)), fields=["cluster"], name="runs_to_clean_up"
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(fields=("job", "number"), name="one_run_per_number"),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(
                condition=models.Q(("ended_at", None)), fields=("job",), name="one_live_run_per_job"
            ),
        ),
        migrations.AddConstraint(
            model_name="holding",
            constraint=models.UniqueConstraint(
                condition=models.Q(("released", False)), fields=("gpu",), name="one_holder_per_gpu"
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(fields=["pool", "state"], name="scheduling__pool_id_2cd211_idx"),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(fields=["owner", "state"], name="scheduling__owner_i_31113e_idx"),
        ),
        migrations.AddConstraint(
            model_name="job",
            constraint=models.UniqueConstraint(
                condition=models.Q(("in_engine", True)),
                fields=("cluster", "submission_id"),
                name="one_job_per_engine_id",
            ),
        ),
        migrations.AddConstraint(
            model_name="job",
            constraint=models.UniqueConstraint(
                condition=models.Q(("submission_key", ""), _negated=True),
                fields=("owner", "submission_key"),
                name="one_job_per_submission",
                violation_error_message="This job was already submitted.",
            ),
        ),
    ]
