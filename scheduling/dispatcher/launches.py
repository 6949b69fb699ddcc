"""Builds the `Launch` that a backend needs to start a stored run, or an offer."""

from collections.abc import Sequence
from dataclasses import replace

from gpuportal.core.encryption import Unreadable
from gpuportal.job_spec import Signal
from scheduling.backends.protocol import Launch, LaunchRefused, Leeway, Rank
from scheduling.code_versions.prologue import with_prologue
from scheduling.cpu_jobs.amounts import Amount
from scheduling.jobs.built_in import BUILT_IN
from scheduling.jobs.variables import variables_to_start_with
from scheduling.models import Node, Offer, Run
from scheduling.permissions import why_no_commands
from scheduling.services.results import variables_for
from scheduling.services.saves import report_url
from scheduling.sessions.launching import as_session


def launch_of(run: Run) -> Launch:
    uuids = list(run.holdings.order_by("gpu__index").values_list("gpu__node", "gpu__uuid"))
    nodes = Node.objects.in_bulk(run.node_ids)
    ranks = []
    for node_id, gpus in run.placement:
        node = nodes[node_id]
        amount = Amount(run.cpus_per_gpu, run.memory_mb_per_gpu) * gpus if gpus else run.cpu_amount
        on_node = [uuid for uuid_node_id, uuid in uuids if uuid_node_id == node_id]
        ranks.append(Rank(node.name, on_node, amount.cpus, amount.memory_mb, node.address))
    return _launch(run, ranks)


def launch_of_offer(offer: Offer) -> Launch:
    job, nodes = offer.job, Node.objects.in_bulk([node_id for node_id, _ in offer.placement])
    cpus, memory_mb = offer.cpus_per_gpu, offer.memory_mb_per_gpu
    # The engine picks the GPUs, so only their number matters.
    ranks = [
        Rank(nodes[node_id].name, [""] * gpus, cpus * gpus, memory_mb * gpus, nodes[node_id].address)
        for node_id, gpus in offer.placement
    ]
    leeway = None if offer.is_probe else Leeway(offer.excluded_nodes, job.protection.seconds + job.grace_s)
    return replace(_launch(offer.run_to_be, ranks), leeway=leeway)


def _launch(run: Run, ranks: Sequence[Rank]) -> Launch:
    job = run.job
    # Checked again here because trust can be withdrawn, or the mode changed, while a job waits.
    if not job.built_in and (refusal := why_no_commands(job.owner, [run.cluster])):
        raise LaunchRefused(refusal)
    try:
        variables = variables_to_start_with(job)
    except Unreadable:
        raise LaunchRefused("A variable or a secret of its has just gone missing.") from None
    launch = Launch(
        run.ref,
        run_number=run.number,
        command=BUILT_IN[job.built_in].command if job.built_in else job.command,
        working_directory=job.working_directory,
        environment={**variables, **variables_for(run), "GPUPORTAL_SAVED_URL": report_url(run)},
        ranks=ranks,
        image=job.image,
        built_in=bool(job.built_in),
        asked_for_cpus=bool(job.cpus_per_gpu or job.cpus),
        asked_for_memory=bool(job.memory_gb_per_gpu or job.memory_gb),
        notice_signal="" if job.notice_signal == Signal.NONE else job.notice_signal,
        account=job.project.engine_account,
        has_other_queues=bool(job.terms_by_pool),
    )
    return with_prologue(as_session(launch, job, run.cluster.kind), job)
