"""Roles that follow from the OpenID provider's groups. A role that was given by hand is never taken away."""

from collections.abc import Sequence

from django.db import transaction

from budgets.locking import lock_tree
from budgets.models import Account, GroupRule, Membership
from gpuportal.core import audit
from gpuportal.core.changes import save_valid
from gpuportal.core.errors import Conflict, Refused, require
from gpuportal.core.models import User

Role = GroupRule.Role
MARKS: dict[str, str] = {
    Role.TRUSTED: "is_trusted",
    Role.ON_CALL: "is_on_call",
    Role.ADMINISTRATOR: "is_superuser",
}
# From the least to the most.
RANKS = ["", Membership.Role.MEMBER, Membership.Role.MANAGER]


def require_administrator(actor: User) -> None:
    require(actor.is_superuser, "Only an administrator can say what groups mean.")


@transaction.atomic
def add_group_rule(*, actor: User, group: str, role: str, account: Account | None = None) -> GroupRule:
    require_administrator(actor)
    lock_tree()
    if (role in RANKS) != (account is not None):
        raise Refused("A member or a manager needs an account, and no other role takes one.", field="account")
    if account and role == Role.MEMBER and not account.is_project:
        raise Refused(f"{account} is not a project, so it has managers and no members.", field="account")
    if GroupRule.objects.filter(group=group, role=role, account=account).exists():
        raise Conflict("There is such a rule already.")
    rule = GroupRule(group=group, role=role, account=account)
    save_valid(rule)
    audit.record("group_rule.add", rule, actor=actor)
    _apply_to_people_in(group)
    return rule


@transaction.atomic
def remove_group_rule(*, actor: User, rule: GroupRule) -> None:
    require_administrator(actor)
    lock_tree()
    audit.record("group_rule.remove", rule, actor=actor)
    rule.delete()
    _apply_to_people_in(rule.group)


@transaction.atomic
def apply_groups(person: User) -> None:
    rules = list(GroupRule.objects.filter(group__in=person.oidc_groups))
    changes = _apply_marks(person, rules) | _apply_memberships(person, rules)
    if changes:
        audit.record("person.apply_groups", person, actor=None, changes=changes)


def _apply_to_people_in(group: str) -> None:
    for person in User.objects.exclude(oidc_identity=""):
        if group in person.oidc_groups:
            apply_groups(person)


def _apply_marks(person: User, rules: Sequence[GroupRule]) -> dict[str, object]:
    wanted = {MARKS[rule.role] for rule in rules if rule.role in MARKS}
    gained = {mark for mark in wanted if not getattr(person, mark)}
    lost = set(person.marks_from_groups) - wanted
    if not User.objects.filter(is_superuser=True, is_active=True).exclude(pk=person.pk).exists():
        lost.discard("is_superuser")  # never remove the last administrator
    for mark in gained | lost:
        setattr(person, mark, mark in gained)
    person.marks_from_groups = sorted({*person.marks_from_groups, *gained} - lost)
    person.is_staff = person.is_superuser
    person.save(update_fields=[*gained, *lost, "marks_from_groups", "is_staff"])
    return {mark: mark in gained for mark in gained | lost}


def _apply_memberships(person: User, rules: Sequence[GroupRule]) -> dict[str, object]:
    memberships = {each.account_id: each for each in person.memberships.all()}
    changes: dict[str, object] = {}
    for account_id in memberships.keys() | {rule.account_id for rule in rules if rule.account_id}:
        membership = memberships.get(account_id) or Membership(user=person, account_id=account_id, role="")
        by_hand = membership.role_by_hand if membership.from_group else membership.role
        role = max(
            [by_hand, *(rule.role for rule in rules if rule.account_id == account_id)], key=RANKS.index
        )
        if role == membership.role or (not role and _is_last_at_the_root(membership)):
            continue
        changes[str(membership.account)] = role or None
        if role:
            membership.role, membership.from_group, membership.role_by_hand = role, role != by_hand, by_hand
            membership.save()
        else:
            membership.delete()
    return changes


def _is_last_at_the_root(membership: Membership) -> bool:
    return membership.account.is_root and membership.account.memberships.count() == 1
