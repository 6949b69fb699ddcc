"""A stored run, as its backend needs it in order to start it."""

from scheduling.access import why_no_commands
from scheduling.backends.protocol import Launch, LaunchRefused, Rank
from scheduling.built_in import BUILT_IN
from scheduling.models import Node, Run
from scheduling.planner import needs_per_gpu
from scheduling.services.saves import report_url
from scheduling.snapshots import planned_job, planned_node


def launch_of(run: Run) -> Launch:
    job = run.job
    # Checked again here because trust can be withdrawn, or the mode changed, while a job waits.
    if not job.built_in and (refusal := why_no_commands(job.owner, [run.cluster])):
        raise LaunchRefused(refusal)

    uuids = list(run.holdings.order_by("gpu__index").values_list("gpu__node", "gpu__uuid"))
    nodes = Node.objects.select_related("cluster").in_bulk(run.node_ids)
    ranks = []
    for node_id, gpus in run.placement:
        node = nodes[node_id]
        cpus, memory_mb = needs_per_gpu(planned_job(job), planned_node(node))
        on_node = [uuid for uuid_node_id, uuid in uuids if uuid_node_id == node_id]
        ranks.append(Rank(node.name, on_node, cpus * gpus, memory_mb * gpus, node.address))
    return Launch(
        run.ref,
        run_number=run.number,
        command=BUILT_IN[job.built_in].command if job.built_in else job.command,
        working_directory=job.working_directory,
        environment={**job.environment, "GPUPORTAL_SAVED_URL": report_url(run)},
        ranks=ranks,
        image=job.image,
        built_in=bool(job.built_in),
        asked_for_cpus=bool(job.cpus_per_gpu),
    )
