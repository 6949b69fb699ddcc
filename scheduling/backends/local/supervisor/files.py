"""Writes that a reader, or a crash, sees whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def make_folder(path: Path, mode: int) -> None:
    path.mkdir(mode, exist_ok=True)
    path.chmod(mode)  # whatever the umask is


def replace_file(path: Path, text: str, *, durable: bool = True) -> None:
    with _draft(path, text, durable=durable) as draft:
        draft.replace(path)


def create_file_once(path: Path, text: str) -> bool:
    """Of all who ever try, exactly one is told True, and theirs is the text that stays."""
    with _draft(path, text, durable=True) as draft:
        try:
            path.hardlink_to(draft)
        except FileExistsError:
            return False
    _sync_folder(path.parent)
    return True


@contextmanager
def _draft(path: Path, text: str, *, durable: bool) -> Iterator[Path]:
    draft = path.with_name(f".{path.name}.{os.urandom(8).hex()}")
    try:
        with draft.open("x") as file:
            os.fchmod(file.fileno(), 0o644)  # the folders decide who can read
            file.write(text)
            file.flush()
            if durable:
                os.fsync(file.fileno())
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def _sync_folder(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
