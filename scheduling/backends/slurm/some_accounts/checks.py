"""What the connection check adds when only some accounts are governed."""

from collections.abc import Iterator, Sequence

from scheduling.backends.protocol import BackendError, Finding, Severity
from scheduling.backends.slurm.checks import probe
from scheduling.backends.slurm.commands import Commands
from scheduling.backends.slurm.config import Config


def check_accounts(commands: Commands, partition: str, accounts: Sequence[str]) -> list[Finding]:
    try:
        return list(_findings(commands, partition, accounts))
    except BackendError as error:
        return [Finding(Severity.PROBLEM, f"The governed accounts cannot be checked. {error}")]


def _findings(commands: Commands, partition: str, accounts: Sequence[str]) -> Iterator[Finding]:
    if not Config.read(commands).mentions("AccountingStorageEnforce", "associations"):
        advice = "Set AccountingStorageEnforce=associations, or govern all accounts."
        yield Finding(Severity.PROBLEM, f"Anyone could pass the hook by making up an account. {advice}")
        return
    if " by account;" not in probe(commands, f"--partition={partition}"):
        advice = "Install this version's deploy/slurm/job_submit.lua."
        yield Finding(Severity.PROBLEM, f"The hook cannot let the other accounts' jobs pass. {advice}")

    query = ["sacctmgr", "--noheader", "--parsable2", "show", "associations", "format=Account,ParentName"]
    pairs = {tuple(line.split("|")) for line in commands.text(*query).splitlines()}
    if unknown := sorted(set(accounts) - {account for account, _ in pairs}):
        yield Finding(Severity.PROBLEM, f"Slurm has no account named {', '.join(unknown)}.")
    elif below := sorted(name for name, parent in pairs if parent in accounts and name not in accounts):
        yield Finding(
            Severity.WARNING,
            f"An account is not governed with its parent. Slurm goes on scheduling {', '.join(below)}.",
        )
    else:
        yield Finding(Severity.OK, f"Slurm schedules all accounts but {', '.join(accounts)} by itself.")
