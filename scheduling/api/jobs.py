"""API routes for jobs."""

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import status, viewsets
from rest_framework.decorators import action
from rest_framework.response import Response

from gpuportal.core.api.authentication import ApiRequest
from gpuportal.core.api.idempotency import NOT_KEPT
from gpuportal.core.api.inputs import parsed
from gpuportal.core.changes import check_valid
from gpuportal.core.errors import Conflict, require
from scheduling import estimates
from scheduling.access import may_read, require_control
from scheduling.filters import JobFilter
from scheduling.logs import read_log
from scheduling.models import Job, Run
from scheduling.quotes import quote
from scheduling.run_stories import stories_of
from scheduling.services import faults, jobs, runs
from scheduling.services.job_checks import check_program
from scheduling.waiting import unplanned_wait, waits_of

from . import job_inputs as inputs
from . import job_outputs as outputs


def _job_response(job: Job, status_code: int = status.HTTP_200_OK) -> Response:
    return Response(outputs.JobSerializer(job, context={"waits": waits_of([job])}).data, status_code)


def _run_response(run: Run) -> Response:
    return Response(outputs.RunSerializer(stories_of([run])[0]).data)


class JobViewSet(viewsets.GenericViewSet):
    queryset = Job.objects.select_related("owner", "project", "pool", "cluster")
    serializer_class = outputs.JobSerializer
    filterset_class = JobFilter

    @extend_schema(responses=outputs.JobSerializer(many=True))
    def list(self, request: ApiRequest) -> Response:
        page = self.paginate_queryset(self.filter_queryset(self.get_queryset())) or []
        listed = outputs.JobSerializer(page, many=True, context={"waits": waits_of(page)})
        return self.get_paginated_response(listed.data)

    def retrieve(self, request: ApiRequest, pk: str) -> Response:
        return _job_response(self.get_object())

    @extend_schema(request=inputs.JobInput, responses={201: outputs.JobSerializer})
    def create(self, request: ApiRequest) -> Response:
        options = parsed(inputs.JobInput, request.data)
        job = jobs.submit_job(actor=request.user, **options)
        answer = outputs.JobSerializer(job, context={"waits": {job.pk: unplanned_wait(job)}})
        return Response(answer.data, status.HTTP_201_CREATED)

    @extend_schema(request=inputs.JobInput, responses=outputs.QuoteSerializer)
    @action(detail=False, methods=["post"])
    def quote(self, request: ApiRequest) -> Response:
        """What a job would cost and when it would start. It needs no command, and nothing is submitted."""
        draft = jobs.draft_job(actor=request.user, **parsed(inputs.JobInput, request.data))
        if draft.command or draft.built_in:
            check_program(draft)
        check_valid(draft)
        return Response(outputs.QuoteSerializer(quote(draft)).data, headers=NOT_KEPT)

    @extend_schema(request=inputs.JobChangeInput)
    def partial_update(self, request: ApiRequest, pk: str) -> Response:
        """Change a queued job. It keeps its place."""
        changes = parsed(inputs.JobChangeInput, request.data)
        return _job_response(jobs.change_job(actor=request.user, job=self.get_object(), **changes))

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def hold(self, request: ApiRequest, pk: str) -> Response:
        return _job_response(jobs.hold_job(actor=request.user, job=self.get_object()))

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def release(self, request: ApiRequest, pk: str) -> Response:
        return _job_response(jobs.release_job(actor=request.user, job=self.get_object()))

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def cancel(self, request: ApiRequest, pk: str) -> Response:
        """A queued job ends at once. A running one gets its notice and its grace."""
        return _job_response(jobs.cancel_job(actor=request.user, job=self.get_object()))

    @extend_schema(request=None, responses={201: outputs.JobSerializer})
    @action(detail=True, methods=["post"])
    def resubmit(self, request: ApiRequest, pk: str) -> Response:
        job = jobs.resubmit_job(actor=request.user, job=self.get_object())
        return _job_response(job, status.HTTP_201_CREATED)

    @extend_schema(request=inputs.ExtendInput, responses=outputs.RunSerializer)
    @action(detail=True, methods=["post"])
    def extend(self, request: ApiRequest, pk: str) -> Response:
        """Extend the running slice. Answers 409 if a better claim or a drain is waiting."""
        by = parsed(inputs.ExtendInput, request.data)
        return _run_response(runs.extend_slice(actor=request.user, job=self.get_object(), **by))

    @extend_schema(request=None, responses=outputs.RunSerializer)
    @action(detail=True, methods=["post"])
    def drill(self, request: ApiRequest, pk: str) -> Response:
        """Preempt the job now, to prove that it resumes."""
        return _run_response(runs.drill(actor=request.user, job=self.get_object()))

    @extend_schema(request=inputs.EmergencyStopInput, responses=outputs.RunSerializer)
    @action(detail=True, methods=["post"], url_path="emergency-stop")
    def emergency_stop(self, request: ApiRequest, pk: str) -> Response:
        """For on-call. The run is stopped even inside its slice, which is refunded."""
        details = parsed(inputs.EmergencyStopInput, request.data)
        return _run_response(runs.emergency_stop(actor=request.user, job=self.get_object(), **details))

    @extend_schema(request=inputs.ReplaceNodeInput, responses=outputs.RunSerializer)
    @action(detail=True, methods=["post"], url_path="replace-node")
    def replace_node(self, request: ApiRequest, pk: str) -> Response:
        """For on-call. Drain one node of a gang, and restart the gang on the others and one more."""
        details = parsed(inputs.ReplaceNodeInput, request.data)
        return _run_response(faults.replace_node(actor=request.user, job=self.get_object(), **details))

    @extend_schema(responses=outputs.AlternativeSerializer(many=True))
    @action(detail=True, pagination_class=None, filterset_class=None)
    def alternatives(self, request: ApiRequest, pk: str) -> Response:
        """When a waiting job would start with fewer GPUs, a shorter slice, or as spare."""
        job = self.get_object()
        require_control(request.user, job)
        if job.state != Job.State.WAITING:
            raise Conflict(f"{job} is not waiting.")
        return Response(outputs.AlternativeSerializer(estimates.alternatives(job), many=True).data)

    @extend_schema(responses=outputs.RunSerializer(many=True))
    @action(detail=True, filterset_class=None)
    def runs(self, request: ApiRequest, pk: str) -> Response:
        page = self.paginate_queryset(self.get_object().runs.select_related("cluster", "job")) or []
        return self.get_paginated_response(outputs.RunSerializer(stories_of(page), many=True).data)

    @extend_schema(responses=outputs.ProgramSerializer)
    @action(detail=True)
    def program(self, request: ApiRequest, pk: str) -> Response:
        """What the job runs."""
        job = self.get_object()
        require(
            may_read(request.user, job),
            "A command is for its project's members and managers, and for on-call.",
        )
        return Response(outputs.ProgramSerializer(job).data)

    @extend_schema(parameters=[inputs.LogQuery], responses=outputs.LogSerializer)
    @action(detail=True)
    def log(self, request: ApiRequest, pk: str) -> Response:
        job, query = self.get_object(), parsed(inputs.LogQuery, request.query_params)
        run = get_object_or_404(job.runs, number=query.pop("run", job.run_count))
        return Response(outputs.LogSerializer(read_log(actor=request.user, run=run, **query)).data)
