"""The form for an account's name in Slurm."""

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect

from budgets.forms.accounts import EngineAccountForm
from budgets.models import Account
from budgets.services.engine_accounts import set_engine_account
from gpuportal.core.errors import require
from gpuportal.core.web.pages import PageRequest, posted, refusal_on, render_form


def slurm_account(request: PageRequest, pk: int) -> HttpResponse:
    require(request.user.is_superuser, "Only an administrator can choose a Slurm account.")
    account = get_object_or_404(Account, pk=pk)
    form = EngineAccountForm(posted(request), initial={"engine_account": account.engine_account})
    if form.is_valid():
        with refusal_on(form):
            return redirect(set_engine_account(actor=request.user, account=account, **form.cleaned_data))
    return render_form(request, form, title=f"Slurm account of {account}", button="Save", back=account)
