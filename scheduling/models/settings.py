"""Every number in the rules is a pool's setting."""

import dataclasses

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models

from budgets.models import Pool
from gpuportal.core.lib.durations import DAY, HOUR
from scheduling.cpu_jobs.amounts import USUAL_KEPT_PERCENT
from scheduling.planner.snapshot import Settings

_DEFAULTS = Settings()
_AT_LEAST_ONE = [MinValueValidator(1)]
_PERCENT = [MinValueValidator(0), MaxValueValidator(100)]


class PoolSettings(models.Model):
    pool = models.OneToOneField(Pool, models.CASCADE, primary_key=True, related_name="settings")

    min_slice_s = models.PositiveIntegerField("shortest slice", default=300, validators=_AT_LEAST_ONE)
    max_slice_s = models.PositiveIntegerField("longest slice", default=_DEFAULTS.max_slice_s)
    default_limit_s = models.PositiveIntegerField(
        "protection of an uninterrupted job that names no time limit",
        default=_DEFAULTS.default_limit_s,
        validators=_AT_LEAST_ONE,
        help_text="After that it runs on, like a run past its slice.",
    )
    max_limit_s = models.PositiveIntegerField(
        "longest time limit of an uninterrupted job",
        null=True,
        blank=True,
        validators=_AT_LEAST_ONE,
        help_text="A job that asks for more is refused. If empty, there is no longest.",
    )
    covered_s = models.PositiveIntegerField(
        "an uninterrupted job starts if the budget covers",
        default=_DEFAULTS.covered_s,
        validators=_AT_LEAST_ONE,
    )
    kept_for_absent_percent = models.FloatField(
        "percent of an absent account's weight that uninterrupted jobs leave",
        default=_DEFAULTS.kept_for_absent_percent,
        validators=_PERCENT,
        help_text="Higher lets a returning team start sooner, and leaves more GPUs idle while nobody slices.",
    )
    max_grace_s = models.PositiveIntegerField("longest grace", default=_DEFAULTS.max_grace_s)
    spare_max_grace_s = models.PositiveIntegerField(
        "longest grace of a spare run", default=_DEFAULTS.spare_max_grace_s
    )

    standing_window_s = models.PositiveIntegerField(
        "standing looks back over",
        default=_DEFAULTS.standing_window_s,
        validators=[MinValueValidator(60), MaxValueValidator(90 * DAY)],
    )
    gap_hours = models.FloatField(
        "gap, in hours of weight",
        default=_DEFAULTS.gap_hours,
        validators=[MinValueValidator(0), MaxValueValidator(10_000)],
        help_text="The lead that preempting on standing alone needs. A wider gap means longer turns.",
    )

    patience_s = models.PositiveIntegerField(
        "patience",
        default=_DEFAULTS.patience_s,
        help_text="While short runs come and go, "
        "a job waits up to this long for free GPUs before it preempts.",
    )

    gang_wait_s = models.PositiveIntegerField(
        "longest wait of a gang within its share",
        default=_DEFAULTS.gang_wait_s,
        help_text="If slices would keep it waiting for longer, smaller runs past their slices move aside.",
    )

    quick_max_gpus = models.PositiveSmallIntegerField(
        "most GPUs of a quick job", default=_DEFAULTS.quick_max_gpus
    )
    quick_max_slice_s = models.PositiveIntegerField(
        "longest slice of a quick job", default=_DEFAULTS.quick_max_slice_s
    )
    quick_reserve_percent = models.FloatField(
        "percent of the pool kept free for quick jobs",
        default=_DEFAULTS.quick_reserve_percent,
        validators=_PERCENT,
        help_text="Rounded down to whole GPUs, so a small pool keeps none.",
    )

    kept_for_cpu_jobs_percent = models.FloatField(
        "percent of each node kept for jobs without GPUs",
        default=USUAL_KEPT_PERCENT,
        validators=[MinValueValidator(0), MaxValueValidator(50)],
        help_text="Of its CPUs and memory. A GPU job that names its own can still have all of them.",
    )

    bookable_percent = models.FloatField(
        "percent of the pool that can be booked at once",
        default=50,
        validators=_PERCENT,
        help_text="Rounded down to whole GPUs. 0 turns bookings off. Those that are approved stay.",
    )
    booking_notice_s = models.PositiveIntegerField(
        "notice for a booking's refund",
        default=DAY,
        help_text="Booked time that is released at least this long ahead is refunded.",
    )

    handover_s = models.PositiveIntegerField(
        "allowance for a handover",
        default=_DEFAULTS.handover_s,
        help_text="What a promise allows for seeing that GPUs are free and starting the next job.",
    )
    stuck_after_s = models.PositiveIntegerField(
        "a run is stuck after",
        default=_DEFAULTS.stuck_after_s,
        help_text="Counted from the end of its grace. The job that waits for it is then planned elsewhere.",
    )
    start_deadline_s = models.PositiveIntegerField(
        "a start has failed after", default=120, validators=[MinValueValidator(5)]
    )
    start_attempts = models.PositiveSmallIntegerField(
        "failed starts before a job fails", default=3, validators=[*_AT_LEAST_ONE, MaxValueValidator(20)]
    )

    auto_drain_percent = models.FloatField(
        "percent of the nodes that faults may drain",
        default=5,
        validators=_PERCENT,
        help_text="Rounded up. Beyond it, on-call is only alerted. 0 turns automatic draining off.",
    )
    replacement_s = models.PositiveIntegerField(
        "a gang that lost a node keeps the others for", default=1800, validators=[MaxValueValidator(DAY)]
    )
    log_stall_s = models.PositiveIntegerField(
        "a gang's log has stalled after",
        default=1800,
        help_text="On-call is then alerted. 0s turns that off.",
    )

    parked_after_s = models.PositiveIntegerField(
        "a run is parked after",
        default=HOUR,
        validators=[MinValueValidator(60), MaxValueValidator(30 * DAY)],
        help_text="This long with all of its GPUs idle.",
    )
    stop_parked = models.BooleanField(
        "stop parked runs", default=False, help_text="After a second warning, and never inside a slice."
    )
    parked_warning_s = models.PositiveIntegerField(
        "time after each warning of a parked run",
        default=1800,
        validators=[MinValueValidator(60), MaxValueValidator(30 * DAY)],
    )

    class Meta:
        verbose_name_plural = "pool settings"

    def __str__(self) -> str:
        return f"Settings of {self.pool}"

    def clean(self) -> None:
        if None in (self.min_slice_s, self.max_slice_s):
            return
        if self.max_slice_s < self.min_slice_s:
            raise ValidationError({"max_slice_s": "It cannot be below the shortest slice."})
        if self.max_limit_s and self.max_limit_s < self.max_slice_s:
            raise ValidationError({"max_limit_s": "It cannot be below the longest slice."})

    @classmethod
    def names(cls) -> list[str]:
        return [field.name for field in cls._meta.fields if not field.primary_key]

    @property
    def usual_slice_s(self) -> int:
        """An hour, unless the pool's slices are all longer or all shorter than that."""
        return max(self.min_slice_s, HOUR) if self.max_slice_s >= HOUR else self.min_slice_s

    @property
    def usual_grace_s(self) -> int:
        return min(60, self.max_grace_s)

    def for_planner(self) -> Settings:
        return Settings(**{field.name: getattr(self, field.name) for field in dataclasses.fields(Settings)})

    def grace_of(self, grace_s: int, *, funded: bool) -> int:
        return grace_s if funded else min(grace_s, self.spare_max_grace_s)
