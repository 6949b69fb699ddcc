"""People and their details. Nobody is mailed, and nobody is deleted."""

from functools import partial
from typing import Any

from gpuportal.core.changes import check_fields
from gpuportal.core.errors import Refused
from gpuportal.core.models import User
from gpuportal.core.services import people
from gpuportal.lab_file.changes import Section
from gpuportal.lab_file.description import Person

from .comparison import Comparison, differing, shown

MARKS = {"is_superuser": "administrator", "is_on_call": "on-call", "is_trusted": "trusted"}
LABELS = {"full_name": "name", "email": "mail", "unix_account": "Unix account", "is_active": "active"} | MARKS


def compare_people(comparison: Comparison) -> None:
    seen: dict[int, Person] = {}
    for wanted in comparison.lab.people:
        with comparison.about(wanted.username, wanted.place):
            details = {name: value for name in LABELS if (value := getattr(wanted, name)) is not None}
            if is_new := (person := comparison.stored_person(wanted.username)) is None:
                person = User(username=wanted.username)
                comparison.people[wanted.username.casefold()].append(person)
            assert person is not None
            if (first := seen.setdefault(id(person), wanted)) is not wanted:
                raise Refused(f"They are listed twice{f', first at {first.place}' if first.place else ''}.")
            details = differing(person, details)
            _check(details | ({"username": wanted.username} if is_new else {}))
            if is_new:
                comparison.add(
                    Section.PEOPLE, wanted.username, _new(details), partial(_create, person, details)
                )
            else:
                _compare_person(comparison, person, wanted, details)


def deactivate_left_out(comparison: Comparison) -> None:
    """Those who came by a group of the OpenID provider stay for as long as that keeps them."""
    if not comparison.lab.people:
        return
    for alike in comparison.people.values():
        for person in alike:
            is_named = not person.pk or person.pk in comparison.named_people
            if person.is_active and not (is_named or person.came_by_group or person == comparison.actor):
                make = partial(_change, person, {"is_active": False})
                comparison.left_out(Section.PEOPLE, person.username, "deactivate", make)


def _compare_person(comparison: Comparison, person: User, wanted: Person, details: dict[str, Any]) -> None:
    comparison.named_people.add(person.pk)
    is_actor = person == comparison.actor
    if is_actor and False in (details.get("is_superuser"), details.get("is_active")):
        raise Refused("You would lock yourself out. Have another administrator apply this.")
    if details:
        words = (
            f"{LABELS[name]} {shown(getattr(person, name))} → {shown(new)}" for name, new in details.items()
        )
        comparison.change(
            Section.PEOPLE, person.username, ", ".join(words), partial(_change, person, details)
        )
    for mark, label in MARKS.items():
        stays = mark in person.marks_from_groups or (is_actor and mark == "is_superuser")
        if getattr(person, mark) and getattr(wanted, mark) is None and not stays:
            make = partial(_change, person, {mark: False})
            comparison.left_out(Section.PEOPLE, person.username, f"no longer {label}", make)


def _check(details: dict[str, Any]) -> None:
    check_fields(User(**details), but=[each.name for each in User._meta.fields if each.name not in details])


def _new(details: dict[str, Any]) -> str:
    words = {
        "full_name": "{}",
        "email": "{}",
        "unix_account": "Unix account {}",
        "is_active": "inactive",
    } | MARKS
    return ", ".join(words[name].format(value) for name, value in details.items())


def _create(person: User, details: dict[str, Any], actor: User) -> None:
    person.pk = people.create_person(actor=actor, username=person.username, **details).pk


def _change(person: User, details: dict[str, Any], actor: User) -> None:
    people.change_person(actor=actor, person=person, **details)
