"""API routes for jobs."""

from collections.abc import Sequence
from typing import Any

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import status, viewsets
from rest_framework.decorators import action
from rest_framework.response import Response

from budgets.api.money import ChargeSerializer
from gpuportal.core.api.authentication import ApiRequest
from gpuportal.core.api.idempotency import NOT_KEPT
from gpuportal.core.api.inputs import parsed
from gpuportal.core.changes import check_valid
from gpuportal.core.errors import Conflict
from scheduling.code_versions.runs import ids_with_changed_code
from scheduling.dependencies.next_tries import retry_warnings
from scheduling.dependencies.progress import parents_of
from scheduling.explanations.run_history import charge_of_job, summarise_runs
from scheduling.explanations.waiting import unplanned_wait, waits_of
from scheduling.filters import JobFilter
from scheduling.forecasts import estimates
from scheduling.forecasts.quotes import quote
from scheduling.jobs.timeline import timeline_of
from scheduling.models import Job, Run
from scheduling.permissions import ids_of_readable, may_read, require_control, require_reader
from scheduling.run_logs.reading import read_log
from scheduling.selectors.results import results_of
from scheduling.services import jobs, runs
from scheduling.services.dependencies import stop_waiting
from scheduling.services.job_checks import check_program
from scheduling.services.repairs import faults
from scheduling.several_pools.places import attach_pools

from . import job_inputs as inputs
from . import job_outputs as outputs
from .dependencies import ParentSerializer, ResubmitInput, StopWaitingInput
from .ordering import paginator_for
from .results import NUMBERS


def _context(request: ApiRequest, listed: Sequence[Job]) -> dict[str, Any]:
    with_errors = [job for job in listed if job.engine_error]
    running = [job for job in listed if job.state == Job.State.RUNNING]
    attach_pools(listed)
    return {
        "waits": waits_of(listed),
        "changed_code": ids_with_changed_code([job for job in listed if job.run_count]),
        "readable": ids_of_readable(request.user, with_errors),
        "starting": set(Run.objects.starting().filter(job__in=running).values_list("job", flat=True)),
        "engine_runs": dict(Run.objects.live().filter(job__in=running).values_list("job", "engine_run")),
    }


def _job_response(request: ApiRequest, job: Job) -> Response:
    return Response(outputs.JobSerializer(job, context=_context(request, [job])).data)


def _submitted(job: Job) -> Response:
    context = {
        "waits": {job.pk: unplanned_wait(job)},
        "readable": {job.pk},
        "starting": (),
        "engine_runs": {},
    }
    return Response(outputs.SubmittedJobSerializer(job, context=context).data, status.HTTP_201_CREATED)


def _run_response(request: ApiRequest, run: Run) -> Response:
    context = {"may_read": may_read(request.user, run.job)}
    return Response(outputs.RunSerializer(summarise_runs([run])[0], context=context).data)


class JobViewSet(viewsets.GenericViewSet):
    queryset = Job.objects.select_related("owner", "project", "pool__settings", "cluster", "sweep", "offer")
    serializer_class = outputs.JobSerializer
    filterset_class = JobFilter
    own_parameters = ["order"]

    @extend_schema(
        parameters=[OpenApiParameter("order", enum=["submitted", "ended"], default="submitted")],
        responses=outputs.JobSerializer(many=True),
    )
    def list(self, request: ApiRequest) -> Response:
        """The last submitted first. With `order=ended`, only those that have ended, the last to end first."""
        paginator = paginator_for(request)
        page = paginator.paginate_queryset(self.filter_queryset(self.get_queryset()), request, self) or []
        listed = outputs.JobSerializer(page, many=True, context=_context(request, page))
        return paginator.get_paginated_response(listed.data)

    def retrieve(self, request: ApiRequest, pk: str) -> Response:
        return _job_response(request, self.get_object())

    @extend_schema(request=inputs.JobInput, responses={201: outputs.SubmittedJobSerializer})
    def create(self, request: ApiRequest) -> Response:
        options = inputs.terms_in(request)
        job = jobs.submit_job(actor=request.user, **options)
        return _submitted(job)

    @extend_schema(request=inputs.JobInput, responses=outputs.QuoteSerializer)
    @action(detail=False, methods=["post"])
    def quote(self, request: ApiRequest) -> Response:
        """What a job would cost and when it would start. It needs no command, and nothing is submitted."""
        draft = jobs.draft_job(actor=request.user, **inputs.terms_in(request))
        if draft.command or draft.built_in:
            check_program(draft)
        check_valid(draft, but=["pool_list"])
        return Response(outputs.QuoteSerializer(quote(draft)).data, headers=NOT_KEPT)

    @extend_schema(request=inputs.JobChangeInput)
    def partial_update(self, request: ApiRequest, pk: str) -> Response:
        """Change a queued job. It keeps its place."""
        changes = parsed(inputs.JobChangeInput, request.data)
        return _job_response(request, jobs.change_job(actor=request.user, job=self.get_object(), **changes))

    @extend_schema(request=inputs.VariablesInput)
    @action(detail=True, methods=["post"])
    def environment(self, request: ApiRequest, pk: str) -> Response:
        """Give a queued job all of its variables anew. It keeps its place and its checkpoints."""
        given = parsed(inputs.VariablesInput, request.data)
        return _job_response(
            request, jobs.replace_variables(actor=request.user, job=self.get_object(), **given)
        )

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def hold(self, request: ApiRequest, pk: str) -> Response:
        return _job_response(request, jobs.hold_job(actor=request.user, job=self.get_object()))

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def release(self, request: ApiRequest, pk: str) -> Response:
        return _job_response(request, jobs.release_job(actor=request.user, job=self.get_object()))

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def finish(self, request: ApiRequest, pk: str) -> Response:
        """Answer that a job which waits for an `answer` had finished. `release` answers that it had not."""
        return _job_response(request, jobs.finish_job(actor=request.user, job=self.get_object()))

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def cancel(self, request: ApiRequest, pk: str) -> Response:
        """A queued job ends at once. A running one gets its notice and its grace."""
        return _job_response(request, jobs.cancel_job(actor=request.user, job=self.get_object()))

    @extend_schema(request=ResubmitInput, responses={201: outputs.SubmittedJobSerializer})
    @action(detail=True, methods=["post"])
    def resubmit(self, request: ApiRequest, pk: str) -> Response:
        """If it did not finish, the new job takes its place: as a parent, and in its sweep or pipeline."""
        snapshots = parsed(ResubmitInput, request.data)["snapshots"]
        job = jobs.resubmit_job(actor=request.user, job=self.get_object(), snapshots=snapshots)
        response = _submitted(job)
        response.data["warnings"] += retry_warnings([job], have_new_snapshots=bool(snapshots))
        return response

    @extend_schema(responses=ParentSerializer(many=True))
    @action(detail=True, pagination_class=None, filterset_class=None)
    def parents(self, request: ApiRequest, pk: str) -> Response:
        ref = self.get_object().ref
        return Response(ParentSerializer(parents_of([ref])[ref], many=True).data)

    @extend_schema(request=StopWaitingInput)
    @action(detail=True, methods=["post"], url_path="stop-waiting")
    def stop_waiting(self, request: ApiRequest, pk: str) -> Response:
        """Go ahead without one parent, or without any."""
        stop_waiting(actor=request.user, child=self.get_object(), **parsed(StopWaitingInput, request.data))
        return self.retrieve(request, pk)

    @extend_schema(responses={200: NUMBERS})
    @action(detail=True, filterset_class=None)
    def results(self, request: ApiRequest, pk: str) -> Response:
        """The numbers that the job has reported, by name. Null stands for NaN."""
        job = self.get_object()
        require_reader(request.user, job)
        return Response(results_of([job])[job.pk])

    @extend_schema(request=inputs.ExtendInput, responses=outputs.RunSerializer)
    @action(detail=True, methods=["post"])
    def extend(self, request: ApiRequest, pk: str) -> Response:
        """Extend the running slice or protection. Answers 409 if a better claim or a drain is waiting."""
        by = parsed(inputs.ExtendInput, request.data)
        return _run_response(request, runs.extend_slice(actor=request.user, job=self.get_object(), **by))

    @extend_schema(request=None, responses=outputs.RunSerializer)
    @action(detail=True, methods=["post"])
    def drill(self, request: ApiRequest, pk: str) -> Response:
        """Preempt the job now, to prove that it resumes."""
        return _run_response(request, runs.drill(actor=request.user, job=self.get_object()))

    @extend_schema(request=inputs.EmergencyStopInput, responses=outputs.RunSerializer)
    @action(detail=True, methods=["post"], url_path="emergency-stop")
    def emergency_stop(self, request: ApiRequest, pk: str) -> Response:
        """For on-call. The run is stopped even inside its slice, which is refunded."""
        details = parsed(inputs.EmergencyStopInput, request.data)
        return _run_response(
            request, runs.emergency_stop(actor=request.user, job=self.get_object(), **details)
        )

    @extend_schema(request=inputs.ReplaceNodeInput, responses=outputs.RunSerializer)
    @action(detail=True, methods=["post"], url_path="replace-node")
    def replace_node(self, request: ApiRequest, pk: str) -> Response:
        """For on-call. Drain one node of a gang, and restart the gang on the others and one more."""
        details = parsed(inputs.ReplaceNodeInput, request.data)
        return _run_response(
            request, faults.replace_node(actor=request.user, job=self.get_object(), **details)
        )

    @extend_schema(responses=outputs.AlternativeSerializer(many=True))
    @action(detail=True, pagination_class=None, filterset_class=None)
    def alternatives(self, request: ApiRequest, pk: str) -> Response:
        """When a waiting job would start with fewer GPUs, a shorter slice, or as spare."""
        job = self.get_object()
        require_control(request.user, job)
        if job.state != Job.State.WAITING:
            raise Conflict(f"{job} is not waiting.")
        if job.pool_list_id:
            job = job.as_in(waits_of([job])[job.pk].pool or job.pool)
        return Response(outputs.AlternativeSerializer(estimates.alternatives(job), many=True).data)

    @extend_schema(responses=outputs.RunSerializer(many=True))
    @action(detail=True, filterset_class=None)
    def runs(self, request: ApiRequest, pk: str) -> Response:
        job = self.get_object()
        page = self.paginate_queryset(job.runs.select_related("cluster__pool", "job")) or []
        context = {"may_read": may_read(request.user, job)}
        return self.get_paginated_response(
            outputs.RunSerializer(summarise_runs(page), many=True, context=context).data
        )

    @extend_schema(responses=ChargeSerializer)
    @action(detail=True, filterset_class=None)
    def charge(self, request: ApiRequest, pk: str) -> Response:
        """What all of the job's runs have been charged so far. Time in a booking is no part of it."""
        return Response(ChargeSerializer(charge_of_job(self.get_object())).data)

    @extend_schema(responses=outputs.EventSerializer(many=True))
    @action(detail=True, filterset_class=None)
    def events(self, request: ApiRequest, pk: str) -> Response:
        """The job's timeline since its submission, newest first."""
        page = self.paginate_queryset(self.get_object().events.select_related("run", "actor")) or []
        return self.get_paginated_response(outputs.EventSerializer(timeline_of(page), many=True).data)

    @extend_schema(responses=outputs.ProgramSerializer)
    @action(detail=True)
    def program(self, request: ApiRequest, pk: str) -> Response:
        """What the job runs."""
        job = self.get_object()
        require_reader(request.user, job)
        return Response(outputs.ProgramSerializer(job).data)

    @extend_schema(parameters=[inputs.LogQuery], responses=outputs.LogSerializer)
    @action(detail=True)
    def log(self, request: ApiRequest, pk: str) -> Response:
        job, query = self.get_object(), parsed(inputs.LogQuery, request.query_params)
        run = get_object_or_404(job.runs, number=query.pop("run", job.run_count))
        return Response(outputs.LogSerializer(read_log(actor=request.user, run=run, **query)).data)
