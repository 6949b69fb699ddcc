"""Showing a difference in the terminal and applying it, for the commands that run on the portal's machine."""

import os
import sys
from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from django.conf import settings
from django.core.management import CommandError, call_command
from django.db import connection, transaction
from django.db.migrations.executor import MigrationExecutor

from gpuportal.core.errors import Refused
from gpuportal.core.lib.plurals import counted
from gpuportal.core.models import User
from gpuportal.core.services import people
from gpuportal.core.services.password_links import new_password_path
from gpuportal.core.services.usernames import stored_spelling

from .changes import Difference, Kind
from .description import Lab
from .services.applying import apply, preview

SIGNS = {Kind.ADD: "+", Kind.CHANGE: "~", Kind.REMOVE: "-"}
MOST_KEPT_SHOWN = 10
NO_PORTAL = (
    "This database holds no portal. Run this on the portal's machine, after its first start. "
    "If it was installed with deploy/install, use `sudo gpuportal-admin`."
)


def add_confirming_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--yes", "-y", action="store_true", help="apply without asking")
    parser.add_argument("--dry-run", action="store_true", help="only show the difference")
    parser.add_argument(
        "--as",
        dest="username",
        metavar="USERNAME",
        help="the administrator whom the audit trail names. In an empty portal, they become the first",
    )


def prepare_database() -> None:
    """Make the tables of a portal that has never been started. Upgrading is left to its start."""
    executor = MigrationExecutor(connection)
    if not executor.loader.applied_migrations:
        # On a laptop, or without the installed portal's settings, this would quietly fill a stray database.
        if not (settings.IN_CHECKOUT or {"GPUPORTAL_DATA_DIR", "DATABASE_URL"} & os.environ.keys()):
            raise CommandError(NO_PORTAL)
        call_command("migrate", interactive=False, verbosity=0)
    elif executor.migration_plan(executor.loader.graph.leaf_nodes()):
        raise CommandError("The database is from an earlier release. Restart the portal first.")


def confirm_and_apply(
    lab: Lab,
    write: Callable[[str], object],
    *,
    username: str | None,
    yes: bool,
    dry_run: bool,
    remove: bool = False,
    invite: bool = False,
) -> Difference | None:
    """Return what was applied, or None after a dry run. Call `prepare_database` first."""
    is_first = not people.has_administrator()
    username = username or _likely_administrator(lab)
    try:
        with _acting_as(username, keep=False) as actor:
            shown = preview(actor=actor, lab=lab, remove=remove, invite=invite)
        for line in lines_of(shown):
            write(line)
        if shown.problems:
            raise CommandError("\n".join(["Nothing was applied.", *map(_printable, shown.problems)]))
        if is_first:
            write(f"{username} becomes the first administrator.")
        write(f"{shown.summary}.")
        if dry_run:
            return None
        if not (shown.changes or is_first):
            return shown
        if not yes:
            _ask(username)
        with _acting_as(username, keep=True) as actor:
            done = apply(actor=actor, lab=lab, remove=remove, invite=invite, fingerprint=shown.fingerprint)
    except Refused as refusal:
        raise CommandError(_printable(str(refusal))) from refusal
    write(f"Applied {counted(len(done.changes), 'change')}, as {actor.username}.")
    if is_first:
        write(
            f"{actor.username} can choose a password at:\n  {settings.PORTAL_URL}{new_password_path(actor)}"
        )
    return done


def lines_of(found: Difference) -> Iterator[str]:
    for section, changes in found.sections:
        yield section
        yield from (_printable(f"  {SIGNS[change.kind]} {change}") for change in changes)
    if found.kept:
        yield "Left out, and not done without --remove"
        yield from (_printable(f"    {change}") for change in found.kept[:MOST_KEPT_SHOWN])
        if more := found.kept[MOST_KEPT_SHOWN:]:
            yield f"    and {len(more):,} more"
    yield from map(_printable, found.notes)


def _printable(text: str) -> str:
    """A name from a file must not be able to move the cursor, and so hide a line."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def _likely_administrator(lab: Lab) -> str:
    stored = User.objects.filter(is_superuser=True, is_active=True).order_by("username")
    described = [person for person in lab.people if person.is_superuser and person.is_active is not False]
    candidates = [(person.username, person.unix_account) for person in stored or described]
    login = os.environ.get("SUDO_USER") or os.environ.get("USER")
    if own := [names for names in candidates if login and login in names]:
        candidates = own
    if len(candidates) == 1:
        return candidates[0][0]
    if not candidates:
        raise CommandError("The portal has no administrator yet. Name the first with --as USERNAME.")
    raise CommandError(f"Say who you are, with --as: {', '.join(names[0] for names in candidates)}.")


@contextmanager
def _acting_as(username: str, *, keep: bool) -> Iterator[User]:
    """The first administrator is made in one transaction with the rest, so a refusal leaves nobody behind."""
    if people.has_administrator():
        actor = User.objects.filter(
            username=stored_spelling(username), is_superuser=True, is_active=True
        ).first()
        if actor is None:
            raise CommandError(f"No active administrator has the username {username}.")
        yield actor
        return
    with transaction.atomic():
        yield people.create_first_administrator(username=username, password=None)
        transaction.set_rollback(not keep)


def _ask(username: str) -> None:
    if not sys.stdin.isatty():
        raise CommandError("Nothing was applied, since there is no terminal to ask at. Add --yes.")
    try:
        answer = input(f"Apply this, as {username}? [y/N] ")
    except (EOFError, KeyboardInterrupt):
        answer = ""
    if answer.strip().casefold() not in ("y", "yes"):
        raise CommandError("Nothing was applied.")
