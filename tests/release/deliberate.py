"""All that differs from a release on purpose."""

from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase

# Words that CHANGELOG.md must contain, and patterns for the lines that the tests would otherwise report:
#     "`--retries`": ["gpuportal run takes --retries*"],
BREAKS: dict[str, list[str]] = {
    "`slice` is optional, and is null": ["* /api/v1/jobs/* answers *slice, never null"],
    "`long-slices` are gone": ["*/long-slices/*", "route /admin/scheduling/longslices/*"],
    "`max_long_slice` is now `default_limit`": ["*settings.max_long_slice*"],
    "`long_slice_percent` is gone": ["*settings.long_slice_percent*"],
    "`groups.csv`": ["* /api/v1/reports/* answers accounts: * items, not *"],
    "`short_gpu_seconds`": ["* /api/v1/reports/* answers *.delivered_gpu_seconds: *"],
    "`held_by_anyone_gpu_seconds`": ["* /api/v1/reports/*/nodes/ answers held_gpu_seconds, never null"],
    "Refunded time is": [
        "* /api/v1/pools/*/use/ answers spare: *",
        *(
            f"* /api/v1/reports/* answers *.{name}: *"
            for name in ("funded_share_pct", "impact_pct", "spare_gpu_seconds")
        ),
    ],
    # It shows only at the times of day when a point of the series falls inside the refunded run.
    "`left_gpu_seconds` over time": ["* /api/v1/allocations/*/use/ answers left_gpu_seconds: *"],
    "has no `alternatives`": ["* /api/v1/jobs/*/alternatives/ answers : 0 items, *"],
    "`unknown_gpu_seconds`": ["* /api/v1/jobs/*/activity/ answers unknown_gpu_seconds: *"],
    "`drain_waits_for`": ["* /api/v1/nodes/* answers empty_by: None, *"],
    "Logs show `[secret]`": ["* /api/v1/jobs/*/log/ answers text: *HF_TOKEN=[[]secret]*"],
    "A what-if of a transfer has no `request`": ["* /api/v1/*what-if* answers request, never null"],
    "`no_date_because`": [
        "* answers *wait.outlook.looked_until: *",
        "* answers *wait.outlook: {*, not None, *",
    ],
}


@dataclass(frozen=True)
class Becomes:
    """A column's new name, if it has one, and its new value as a function of the whole old row."""

    column: str = ""
    value: Callable[[dict], object] | None = None


REMOVED = None
ENGINES_ERRORS = ("Out of memory.", "It restarted.")

# What migrations do to a table or a column. A table that is renamed has its new name here.
#     "scheduling_estimate": REMOVED,
#     "scheduling_job.retries": Becomes("tries", lambda row: row["retries"] + 1),
MIGRATED: dict[str, Becomes | str | None] = {
    "scheduling_job.waits_for": Becomes(
        "wait_subject", lambda row: "afterok:7" * ("afterok" in row["waits_for"])
    ),
    # Their values are encrypted, and test_upgrade.py has a job print them.
    "scheduling_job.environment": Becomes("variable_names", lambda row: sorted(row["environment"])),
    # What an engine said moves to `engine_error`, and the API still answers with both.
    "scheduling_job.note": Becomes(value=lambda row: row["note"].removesuffix(" Out of memory.")),
    "scheduling_run.error": Becomes(value=lambda row: row["error"] * (row["error"] not in ENGINES_ERRORS)),
    # It is set again for Slurm runs that had variables, so that their copies are removed.
    "scheduling_run.needs_clean_up": REMOVED,
    "scheduling_job.submission_key": REMOVED,
    "budgets_request.submission_key": REMOVED,
    "scheduling_longslices": REMOVED,
    "scheduling_poolsettings.long_slice_percent": REMOVED,
    "scheduling_poolsettings.max_long_slice_s": Becomes("default_limit_s"),
}


def unannounced(lines):
    patterns = [pattern for patterns in BREAKS.values() for pattern in patterns]
    return sorted({line for line in lines if not any(fnmatchcase(line, pattern) for pattern in patterns)})
