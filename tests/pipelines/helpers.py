from scheduling.dispatcher import dispatch
from scheduling.explanations.waiting import waits_of
from scheduling.models import Job
from scheduling.services.pipelines import submit_pipeline
from scheduling.services.sweeps import submit_sweep
from tests.lab import last_run


def terms(lab, **more):
    return {"project": lab.vision, "pool": lab.pool, "command": "train", "slice_s": 3600} | more


def sweep_of(lab, count, **more):
    variations = [{"values": {"SEED": str(seed)}} for seed in range(count)]
    sweep = submit_sweep(actor=lab.bob, **terms(lab, variations=variations) | more)
    return sweep, list(sweep.jobs.order_by("id"))


def pipeline_of(lab, **steps):
    return submit_pipeline(actor=lab.bob, steps={name: terms(lab, **step) for name, step in steps.items()})


def end(lab, *jobs, code=0):
    for job in jobs:
        lab.cluster.exit(job, code)
    for pool_id in {job.pool_id for job in jobs}:
        dispatch(pool_id)


def why(job):
    job.refresh_from_db()
    return waits_of([job])[job.pk].sentence


def running(sweep):
    return list(sweep.jobs.filter(state=Job.State.RUNNING).order_by("id"))


def variables(lab, job):
    return lab.cluster.launches[last_run(job).key].environment


def folders(*jobs):
    return "\n".join(f"/jobs/{job.key}/checkpoints" for job in jobs)
