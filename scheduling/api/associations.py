"""The API route that lists how Slurm's accounts differ from the portal's."""

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import api_view
from rest_framework.request import Request
from rest_framework.response import Response

from gpuportal.core.errors import require
from scheduling.associations.comparison import compare_with, installation_with
from scheduling.backends.slurm import KIND
from scheduling.backends.slurm.accounts.differences import Kind
from scheduling.models import Cluster


class AccountDifferenceSerializer(serializers.Serializer):
    kind = serializers.CharField(help_text=f"One of {', '.join(Kind)}.")
    account = serializers.CharField(help_text="As Slurm names it.")
    text = serializers.CharField()
    command = serializers.CharField(help_text="The line that mends it, if one can.")
    is_safe = serializers.BooleanField(help_text="Whether the portal runs it, where it may write.")


class SlurmAccountsSerializer(serializers.Serializer):
    has_accounts = serializers.BooleanField(help_text="False without slurmdbd.")
    is_enforced = serializers.BooleanField(help_text="Whether Slurm refuses a job with no association.")
    may_write = serializers.BooleanField()
    error = serializers.CharField(help_text="Why Slurm could not be read. The differences are then unknown.")
    write_error = serializers.CharField(help_text="Why the portal's last writing failed.")
    differences = AccountDifferenceSerializer(many=True)


@extend_schema(responses=SlurmAccountsSerializer)
@api_view()
def slurm_accounts(request: Request, name: str) -> Response:
    """Compare a Slurm cluster's accounts and users with the portal's projects and members."""
    require(request.user.is_superuser, "Only an administrator can compare the accounts with Slurm's.")
    cluster = get_object_or_404(Cluster, name=name, backend=KIND.name)
    return Response(SlurmAccountsSerializer(compare_with(installation_with(cluster.options))).data)
