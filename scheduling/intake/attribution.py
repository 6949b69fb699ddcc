"""Finds the person and project behind an engine's job, from its Unix account and account name."""

from collections import defaultdict
from collections.abc import Collection

from budgets.models import Account, Membership
from gpuportal.core.errors import Refused
from gpuportal.core.models import User


class Directory:
    """The people with these Unix accounts and their projects, read in two queries."""

    def __init__(self, unix_accounts: Collection[str]) -> None:
        self._people: dict[str, list[User]] = defaultdict(list)
        for person in User.objects.filter(unix_account__in=unix_accounts, is_active=True):
            self._people[person.unix_account].append(person)
        self._memberships: dict[int, list[Membership]] = defaultdict(list)
        memberships = Membership.objects.filter(
            user__unix_account__in=unix_accounts, account__is_project=True, account__archived_at=None
        )
        for membership in memberships.select_related("account").order_by("account__path"):
            self._memberships[membership.user_id].append(membership)

    def person(self, unix_account: str) -> User:
        people = self._people[unix_account]
        if len(people) != 1:
            who = "Several people in the portal have" if people else "Nobody in the portal has"
            raise Refused(f"{who} the Unix account {unix_account}. Ask an administrator.")
        return people[0]

    def project(self, person: User, account: str, billed_to: str = "") -> Account:
        """`account` is a project's Slurm account or the end of its path, in any letter case.

        If it is empty, the account that the engine bills the job to decides, or else the person's default.
        """
        memberships = self._memberships[person.pk]
        projects = [membership.account for membership in memberships]
        own = ", ".join(project.path for project in projects)
        if not projects:
            raise Refused(f"{person.username} is not in any project. Ask a manager.")
        in_engine = {project.engine_account: project for project in projects if project.engine_account}
        if project := in_engine.get((account or billed_to).lower()):
            return project
        if not account:
            default = [each.account for each in memberships if each.is_default] or projects
            if len(default) > 1:
                raise Refused(f"Give --account, or choose a default project in the portal. Yours are {own}.")
            return default[0]

        now = [(project.path, project) for project in projects]
        once = [(path, project) for project in projects for path in project.former_paths]
        named = _named(account, now) or _named(account, once)
        if not named:
            raise Refused(f"{person.username} is not in a project named {account[:60]}. Theirs are {own}.")
        if len(named) > 1:
            raise Refused(f"Several of your projects are named {account[:60]}. Give one of {own}.")
        return named[0]


def _named(account: str, paths: list[tuple[str, Account]]) -> list[Account]:
    wanted = account.casefold()
    whole = {project for path, project in paths if path.casefold() == wanted}
    return list(whole or {project for path, project in paths if path.casefold().endswith(f"/{wanted}")})
