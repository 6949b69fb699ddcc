"""What every run that the dispatcher starts has, with GPUs or without."""

from typing import Any

from scheduling.models import Job, Run
from scheduling.models.keys import new_run_key


def store_next_run(job: Job, **fields: Any) -> Run:
    job.run_count, job.not_before = job.run_count + 1, None
    job.save(update_fields=["run_count", "not_before"])
    return Run.objects.create(
        job=job, number=job.run_count, key=new_run_key(job.key), unix_account=job.owner.unix_account, **fields
    )
