"""API routes for allocations, the ledger and outcomes."""

from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers, status, viewsets
from rest_framework.decorators import action
from rest_framework.response import Response

from budgets.api.fields import AccountField, AllocationField, PeriodInput, PoolField, with_period
from budgets.filters import AllocationFilter, LedgerFilter
from budgets.models import Allocation, LedgerEntry, Outcome, Rate
from budgets.selectors.balances import balance_of, balances
from budgets.selectors.projections import projection
from budgets.selectors.statements import statement, use_by_member
from budgets.services import allocations, loans, moving, outcomes
from gpuportal.core.api.authentication import ApiRequest
from gpuportal.core.api.inputs import Input, parsed
from metrics.idleness import idleness


class AllocationSerializer(serializers.Serializer):
    """Reads a `Balance`."""

    id = serializers.IntegerField(source="allocation.pk")
    account = serializers.IntegerField(source="allocation.account_id")
    account_path = serializers.CharField(source="allocation.account.path")
    pool = serializers.CharField(source="allocation.pool.name")
    state = serializers.CharField(source="allocation.state", help_text="upcoming, active, spent or ended")
    starts_at = serializers.DateTimeField(source="allocation.starts_at")
    ends_at = serializers.DateTimeField(source="allocation.ends_at")
    first_day = serializers.DateField(source="allocation.period.first_day")
    last_day = serializers.DateField(source="allocation.period.last_day")
    weight = serializers.FloatField(help_text="In GPUs.")
    granted_gpu_seconds = serializers.IntegerField(source="allocation.granted")
    used_gpu_seconds = serializers.IntegerField(source="used")
    left_gpu_seconds = serializers.IntegerField(source="left")


class RateSerializer(serializers.ModelSerializer):
    class Meta:
        model = Rate
        fields = ["kind", "starts_at", "ends_at", "weight", "made_at", "note"]


class StatementSerializer(serializers.Serializer):
    """Amounts are GPU-seconds."""

    lines = serializers.DictField(child=serializers.IntegerField(), help_text="They add up to `left`.")
    left = serializers.IntegerField()
    used_by_member = serializers.DictField(child=serializers.IntegerField())
    sampled = serializers.IntegerField(
        source="idleness.sampled", help_text="Of the rest, idleness is unknown."
    )
    idle = serializers.IntegerField(source="idleness.idle")
    runs_out_at = serializers.DateTimeField(source="projection.runs_out_at", allow_null=True)
    lapsing = serializers.IntegerField(
        source="projection.lapsing", help_text="At the pace of the last 7 days."
    )
    rates = RateSerializer(many=True)


class ReasonInput(Input):
    reason = serializers.CharField(default="", allow_blank=True)


class GrantInput(PeriodInput, ReasonInput):
    account = AccountField()
    pool = PoolField()
    gpu_hours = serializers.FloatField()
    funding_code = serializers.CharField(
        required=False, allow_blank=True, help_text="The usual one by default."
    )


class CutInput(ReasonInput):
    weight = serializers.FloatField(help_text="The weight from now on, with loans. 0 ends the allocation.")


class HandBackInput(ReasonInput):
    gpu_hours = serializers.FloatField(required=False, help_text="All that can be moved, by default.")


class TransferInput(HandBackInput):
    to = AccountField()


class LoanInput(PeriodInput, ReasonInput):
    to = AccountField()
    weight = serializers.FloatField()


class RecallInput(ReasonInput):
    to = AccountField(help_text="The account that it is lent to.")
    first_day = serializers.DateField(required=False, help_text="Today by default.")
    last_day = serializers.DateField(required=False, help_text="The allocation's last by default.")


def allocation_response(allocation: Allocation, status_code: int = status.HTTP_200_OK) -> Response:
    return Response(AllocationSerializer(balance_of(allocation)).data, status_code)


class AllocationViewSet(viewsets.GenericViewSet):
    queryset = Allocation.objects.all()
    serializer_class = AllocationSerializer
    filterset_class = AllocationFilter

    @extend_schema(responses=AllocationSerializer(many=True))
    def list(self, request: ApiRequest) -> Response:
        page = self.paginate_queryset(self.filter_queryset(self.get_queryset())) or []
        rows = balances(Allocation.objects.filter(pk__in=[row.pk for row in page]).order_by("-id"))
        return self.get_paginated_response(AllocationSerializer(rows, many=True).data)

    def retrieve(self, request: ApiRequest, pk: str) -> Response:
        return allocation_response(self.get_object())

    @extend_schema(responses=StatementSerializer)
    @action(detail=True)
    def statement(self, request: ApiRequest, pk: str) -> Response:
        balance = balance_of(self.get_object())
        allocation = balance.allocation
        facts = {
            "lines": {line.label: line.gpu_seconds for line in statement(balance)},
            "left": balance.left,
            "used_by_member": {person.username: used for person, used in use_by_member(allocation)},
            "idleness": idleness([allocation])[allocation.pk],
            "projection": projection(balance),
            "rates": allocation.rates.all(),
        }
        return Response(StatementSerializer(facts).data)

    @extend_schema(request=GrantInput)
    def create(self, request: ApiRequest) -> Response:
        """Grant to a child account directly, without a request."""
        allocation = allocations.grant(actor=request.user, **parsed(GrantInput, request.data))
        return allocation_response(allocation, status.HTTP_201_CREATED)

    @extend_schema(request=CutInput)
    @action(detail=True, methods=["post"])
    def cut(self, request: ApiRequest, pk: str) -> Response:
        cut = parsed(CutInput, request.data)
        return allocation_response(
            allocations.cut_allocation(actor=request.user, allocation=self.get_object(), **cut)
        )

    @extend_schema(request=HandBackInput)
    @action(detail=True, methods=["post"], url_path="hand-back")
    def hand_back(self, request: ApiRequest, pk: str) -> Response:
        part = parsed(HandBackInput, request.data)
        return allocation_response(moving.hand_back(actor=request.user, allocation=self.get_object(), **part))

    @extend_schema(request=TransferInput, responses={201: AllocationSerializer})
    @action(detail=True, methods=["post"])
    def transfer(self, request: ApiRequest, pk: str) -> Response:
        """Answers with the sibling's new allocation."""
        part = parsed(TransferInput, request.data)
        received = moving.transfer(actor=request.user, allocation=self.get_object(), **part)
        return allocation_response(received, status.HTTP_201_CREATED)

    @extend_schema(request=LoanInput)
    @action(detail=True, methods=["post"])
    def lend(self, request: ApiRequest, pk: str) -> Response:
        """Answers with the sibling's allocation that borrows."""
        loan = parsed(LoanInput, request.data)
        return allocation_response(loans.lend(actor=request.user, allocation=self.get_object(), **loan))

    @extend_schema(request=RecallInput)
    @action(detail=True, methods=["post"])
    def recall(self, request: ApiRequest, pk: str) -> Response:
        """Call back weight that this allocation has lent."""
        lender = self.get_object()
        loan = with_period(lender.period, parsed(RecallInput, request.data))
        return allocation_response(loans.recall_loan(actor=request.user, allocation=lender, **loan))


class LedgerEntrySerializer(serializers.ModelSerializer):
    actor = serializers.CharField(source="actor.username", allow_null=True, default=None)

    class Meta:
        model = LedgerEntry
        fields = ["id", "allocation", "kind", "gpu_seconds", "at", "actor", "run_id", "booking", "note"]


class LedgerViewSet(mixins.ListModelMixin, viewsets.GenericViewSet):
    queryset = LedgerEntry.objects.select_related("actor")
    serializer_class = LedgerEntrySerializer
    filterset_class = LedgerFilter


class OutcomeSerializer(Input, serializers.ModelSerializer):
    allocation = AllocationField()

    class Meta:
        model = Outcome
        fields = ["id", "allocation", "kind", "title", "link"]


class OutcomeViewSet(mixins.ListModelMixin, viewsets.GenericViewSet):
    queryset = Outcome.objects.all()
    serializer_class = OutcomeSerializer
    filterset_fields = ["allocation", "allocation__account", "kind"]

    def create(self, request: ApiRequest) -> Response:
        outcome = outcomes.record_outcome(actor=request.user, **parsed(OutcomeSerializer, request.data))
        return Response(OutcomeSerializer(outcome).data, status.HTTP_201_CREATED)

    def destroy(self, request: ApiRequest, pk: str) -> Response:
        outcomes.remove_outcome(actor=request.user, outcome=self.get_object())
        return Response(status=status.HTTP_204_NO_CONTENT)
