"""Which portal to talk to, and as whom."""

import json
import os
import re
import tempfile
from pathlib import Path
from typing import NamedTuple

from gpuportal.core.lib.token_secrets import could_be_a_secret

from .errors import Invalid, NotSignedIn, PortalError

URL_VARIABLE, TOKEN_VARIABLE = "GPUPORTAL_URL", "GPUPORTAL_TOKEN"


class Login(NamedTuple):
    url: str
    token: str


def login_file() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "gpuportal", "login.json")


def stored_login() -> Login | None:
    try:
        return Login(**json.loads(login_file().read_text()))
    except FileNotFoundError:
        return None
    except (OSError, ValueError, TypeError) as error:
        raise NotSignedIn(f"Cannot read {login_file()}: {error}. Run `gpuportal login URL`.") from error


def current_login(url: str | None = None, token: str | None = None) -> Login:
    """A token that the caller did not give never goes to another portal than its own."""
    set_url = os.environ.get(URL_VARIABLE, "").rstrip("/")
    url = (url or set_url).rstrip("/")
    if not token and set_url in ("", url):
        token = os.environ.get(TOKEN_VARIABLE)
    stored = None if url and token else stored_login()
    if stored and url in ("", stored.url):
        url, token = stored.url, token or stored.token
    if not (url and token):
        raise NotSignedIn(f"You are not signed in. Run `gpuportal login {url or 'URL'}`.")
    return checked(url, token)


def checked(url: str, token: str) -> Login:
    if not re.match(r"https?://[^/]", url):
        raise Invalid(f"The portal's address must start with https:// or http://, unlike “{url}”.")
    if not could_be_a_secret(token.strip()):
        raise NotSignedIn("That is not a token. Make one on your profile page, or run `gpuportal login`.")
    return Login(url.rstrip("/"), token.strip())


def store(login: Login) -> None:
    write_privately(login_file(), json.dumps(login._asdict()))


def write_privately(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # A temporary file is private from its first byte.
        with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as draft:
            draft.write(text)
        Path(draft.name).replace(path)
    except OSError as error:
        raise PortalError(f"Cannot write {path}: {error.strerror}.") from error
