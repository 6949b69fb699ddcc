"""Which of sacct's rows count, for how long, and the reason that is given for each other."""

from zoneinfo import ZoneInfo

import pytest

from gpuportal.core.lib.tables import InputError

from .samples import ALL, printed

STEP = {"User": "", "Partition": ""}


@pytest.mark.parametrize(
    ("job", "reason"),
    [
        ({"JobID": "7.0"} | STEP, "steps of jobs"),
        ({"JobID": "7"} | STEP, "steps of jobs"),
        ({"JobID": "7+1.extern"} | STEP, "steps of jobs"),
        ({"JobID": "8_[1,3-9:2%2]", "Start": "Unknown", "End": "Unknown"}, "jobs that have not started"),
        ({"Start": "None", "AllocTRES": ""}, "jobs that have not started"),
        ({"End": "Unknown"}, "jobs that have not ended"),
        ({"State": "RUNNING"}, "jobs that have not ended"),
        ({"End": "2027-02-13T09:00:00"}, "jobs that ran for no time"),
        ({"AllocTRES": "cpu=1,gres/gpumem=4G,node=1"}, "jobs that were given no GPU"),
        (
            {"AllocTRES": "cpu=1,gres/shard=2,node=1"},
            "jobs that had only a share of a GPU, as shards or by MPS",
        ),
        ({"AllocTRES": ""}, "jobs whose AllocTRES is empty"),
    ],
)
def test_each_row_that_is_skipped_has_its_true_reason(history, job, reason):
    assert history(printed(f"{ALL} State", job)).skipped == {reason: 1}


@pytest.mark.parametrize(
    "job",
    [
        {"AllocTRES": "gres/gpu:a100=3,gres/gpu:v100=1"},
        {"AllocTRES": "gres/gpu:a100=3,gres/gpu=4,gres/gpuutil=100"},
        {"AllocTRES": "cpu=8,node=1", "AllocGRES": "gpu:4"},
    ],
)
def test_typed_gpus_are_counted_once(read, job):
    assert [run.gpus for run in read(printed(f"{ALL} AllocGRES", job))] == [4]


def test_ids_that_a_spreadsheet_gave_decimals_are_jobs_and_steps_stay_steps(history):
    found = history(printed(ALL, {"JobID": "7.0"}, {"JobID": "7.0"} | STEP, {"JobID": "8.00"}))
    assert ([run.job_id for run in found.runs], found.skipped) == (["7", "8"], {"steps of jobs": 1})


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        ({"JobID": "4.101"}, "jobid must be a job's id"),
        ({"User": ""}, "user is empty"),
        ({"AllocTRES": "cpu=1,gres/gpu=two"}, "alloctres must be like"),
    ],
)
def test_a_damaged_job_is_refused_and_not_skipped(read, job, cause):
    with pytest.raises(InputError, match=cause):
        read(printed(ALL, job))


@pytest.mark.parametrize(
    "cells", [{"Elapsed": "00:30:00"}, {"ElapsedRaw": "1800"}, {"Suspended": "01:30:00"}]
)
def test_time_in_suspension_is_not_counted(history, cells):
    found = history(printed(f"{ALL} {' '.join(cells)}", cells, {"JobID": "8"}))
    assert [run.length_s for run in found.runs] == [1800, 7200]
    assert found.assumed[-1].startswith("1 job had a time of suspension")
    assert found.runs.most_gpus_at_once() == 4


def test_each_run_of_a_requeued_job_counts_but_no_run_twice(history):
    again = {"Start": "2027-02-13T11:00:00", "End": "2027-02-13T12:00:00"}
    truncated = {"Start": "2027-02-13T10:00:00"}
    found = history(printed(ALL, {}, again, truncated, again, {"User": "dave"}))
    assert [run.length_s for run in found.runs] == [7200, 7200, 3600]
    assert found.skipped == {"repeats of another row": 2}


def test_mig_slices_are_named(history):
    mig = {"AllocTRES": "gres/gpu:1g.10gb=1,gres/gpu=1"}
    assert "1 job ran on MIG slices. Each slice counts as one GPU" in history(printed(ALL, mig)).assumed[-1]


@pytest.mark.parametrize(
    "start",
    ["1802509200", "1802509200.0", "20270213090000", "2027-02-13T10:00:00+0100", "Sat Feb 13 09:00:00 2027"],
)
def test_times_are_read_in_the_usual_values_of_slurm_time_format(read, start):
    assert read(printed(ALL, {"Start": start})) == read(printed(ALL, {}))


@pytest.mark.parametrize(
    ("start", "end", "elapsed", "length_s", "hour"),
    [
        ("02:50", "02:10", "", 1200, 0),
        ("02:10", "02:50", "01:40:00", 6000, 0),
        ("02:30", "03:00", "00:30:00", 1800, 1),
    ],
)
def test_a_job_over_the_end_of_summer_time_keeps_its_length(read, start, end, elapsed, length_s, hour):
    job = {"Start": f"2026-10-25T{start}:00", "End": f"2026-10-25T{end}:00", "Elapsed": elapsed}
    [run] = read(printed(f"{ALL} Elapsed", job), zone=ZoneInfo("Europe/Oslo"))
    assert (run.length_s, run.started_at.hour) == (length_s, hour)
