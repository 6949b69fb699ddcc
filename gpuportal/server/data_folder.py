"""The folder that holds all of the portal's state."""

import contextlib
import os
import secrets
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

USUAL_PORT = 8000


def prepare_data_folder(location: str) -> Path:
    folder = Path(location).expanduser().resolve()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    # It may have been made by hand, open to all. It holds the secret key and jobs' logs.
    if folder.stat().st_uid == os.geteuid() and folder.stat().st_mode & 0o077:
        folder.chmod(0o700)
    return folder


def new_secret_key() -> str:
    return secrets.token_urlsafe(50)


def stored_secret_keys(folder: Path) -> list[str]:
    """This install's secret key, made on first use, and then any old ones that a rotation still needs."""
    path = folder / "secret_key"
    if not path.exists():
        # Linking a finished file means that processes starting together all read one whole key.
        with tempfile.NamedTemporaryFile("w", dir=folder) as draft, contextlib.suppress(FileExistsError):
            draft.write(new_secret_key())
            draft.flush()
            os.fsync(draft.fileno())
            os.link(draft.name, path)
    return path.read_text().strip().split("\n")


def store_secret_keys(folder: Path, keys: Sequence[str]) -> None:
    with replacing(folder / "secret_key") as draft:
        draft.write_text("\n".join(keys))


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """An empty private file, which takes the place of `path` if the block succeeds."""
    descriptor, name = tempfile.mkstemp(prefix=f"{path.name}.", dir=path.parent)
    try:
        yield Path(name)
        os.fsync(descriptor)
        if path.exists() and os.geteuid() == 0:  # root may be writing in the service user's folder
            os.fchown(descriptor, path.stat().st_uid, path.stat().st_gid)
        Path(name).replace(path)
    finally:
        os.close(descriptor)
        Path(name).unlink(missing_ok=True)


@contextlib.contextmanager
def noting_port(folder: Path, port: int) -> Iterator[None]:
    """While `up` runs, commands in other terminals learn its port from the folder."""
    path = folder / "port"
    # Root may be writing in the service user's folder, so an existing file or link is never opened.
    path.unlink(missing_ok=True)
    with path.open("x") as file:
        file.write(str(port))
    try:
        yield
    finally:
        path.unlink(missing_ok=True)


def noted_port(folder: Path) -> int:
    try:
        return int((folder / "port").read_text())
    except (OSError, ValueError):
        return USUAL_PORT
