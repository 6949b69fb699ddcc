"""`gpuportal login` and `logout`"""

import os
import socket
import sys
import time
from argparse import Namespace
from contextlib import suppress
from getpass import getpass
from typing import Any
from urllib.parse import urlencode

from gpuportal.cli.connecting import connect
from gpuportal.cli.errors import Failure, WrongCommandLine
from gpuportal.cli.options import add_command
from gpuportal.cli.output import say, show
from gpuportal.client import NotSignedIn, Portal, PortalError, logins
from gpuportal.core.lib.token_secrets import digest_of, new_secret

PATIENCE_S = 600


def add_to(subparsers: Any) -> None:
    parser = add_command(subparsers, "login", login, json=False)
    parser.add_argument(
        "url", nargs="?", metavar="URL", help="the portal's address; by default, the last one"
    )
    parser.add_argument("--with-token", action="store_true", help="read a token from the input instead")
    add_command(subparsers, "logout", logout, json=False)


def login(options: Namespace) -> None:
    """Sign in this terminal.

    It prints an address to open in any browser, on any machine, and waits until you agree there.
    """
    url = options.url or os.environ.get(logins.URL_VARIABLE) or getattr(logins.stored_login(), "url", "")
    if not url:
        raise WrongCommandLine("Give the portal's address: gpuportal login https://portal.example.org")
    new = logins.checked(url, _read_token() if options.with_token else new_secret())
    portal = connect(*new)
    if not options.with_token:
        _await_agreement(portal, digest_of(new.token))
    expires_at = portal.get("tokens/current/")["expires_at"]
    logins.store(new)
    show(f"Signed in to {new.url} as {portal.username}, until {expires_at[:10]}.")


def logout(options: Namespace) -> None:
    """Revoke this terminal's token, and forget it."""
    if (stored := logins.stored_login()) is None:
        raise NotSignedIn("You are not signed in.")
    portal = connect(*stored)
    logins.login_file().unlink()
    try:
        with suppress(NotSignedIn):  # it has ended already
            portal.delete(f"tokens/{portal.get('tokens/current/')['id']}/")
    except PortalError as failure:
        raise Failure(
            f"The token is forgotten, but still valid: revoke it on your profile. {failure}"
        ) from None
    show(f"Signed out of {stored.url}.")


def _read_token() -> str:
    return getpass("Token: ") if sys.stdin.isatty() else sys.stdin.readline()


def _await_agreement(portal: Portal, digest: str) -> None:
    """Only the secret's hash goes through the browser."""
    _is_signed_in(portal)  # so that a wrong address fails before it is printed
    query = urlencode({"name": socket.gethostname()})
    say(f"Open this address, and agree:\n\n  {portal.url}/profile/terminal/{digest}/?{query}\n")
    deadline = time.monotonic() + PATIENCE_S
    while not _is_signed_in(portal):
        if time.monotonic() > deadline:
            raise NotSignedIn("Nobody agreed in time. Run `gpuportal login` again.")
        time.sleep(1)


def _is_signed_in(portal: Portal) -> bool:
    with suppress(NotSignedIn):
        return bool(portal.username)
    return False
