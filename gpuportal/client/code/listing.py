"""The files of a project's folder, with git or without."""

import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from gpuportal import limits
from gpuportal.client.errors import Invalid
from gpuportal.core.lib.code_files import PROGRAMS, SETTINGS, holds_credentials, is_code, is_for_outputs

from . import git

# sha256sum, which compares the files on a node, writes these names in another way.
_UNUSUAL_NAME = re.compile(r"[\x00-\x1f\\\ud800-\udfff]")


@dataclass(frozen=True)
class File:
    # From the project's top.
    path: str
    size: int
    is_tracked: bool
    is_link: bool
    is_code: bool


def files_in(top: Path, *, has_git: bool, named: Collection[str]) -> list[File]:
    """Those that git tracks, and of the rest those that are code. Whatever is `named` is code."""
    files = []
    found = dict.fromkeys(named, False) | dict(_by_git(top, "") if has_git else _by_walking(top))
    for path, is_tracked in found.items():
        seems_code = path in named or is_code(path, is_tracked=is_tracked)
        if not (is_tracked or seems_code) or _UNUSUAL_NAME.search(path) or holds_credentials(path):
            continue
        file = top / path
        # A link to a file elsewhere counts as that file, since it can be edited there.
        if file.is_symlink() and (_leads_within(file, top) or not file.is_file()):
            files.append(File(path, 0, is_tracked, is_link=True, is_code=False))
        elif file.is_file() and os.access(file, os.R_OK):
            is_small = (size := file.stat().st_size) <= limits.CODE_FILE_BYTES
            files.append(File(path, size, is_tracked, is_link=False, is_code=seems_code and is_small))
    return sorted(files, key=lambda file: file.path)


def named_in(command: str, top: Path, folder: Path) -> set[str]:
    """The project's scripts and settings that a command names, even if git ignores them."""
    named = set()
    for word in set(re.findall(r"""[^\s'"=;,&|<>()\0]+""", command)):
        file = Path(os.path.realpath(folder / word))
        if not (os.path.isfile(file) and file.is_relative_to(top)):  # noqa: PTH113 (a word may be too long)
            continue
        path = file.relative_to(top)
        is_run = file.suffix.lower() in (*PROGRAMS, *SETTINGS, ".ipynb") or _is_a_script(file)
        if is_run and not any(_is_installed(top / each) for each in path.parents[:-1]):
            named.add(path.as_posix())
    return named


def _is_a_script(file: Path) -> bool:
    if not os.access(file, os.R_OK):
        return False
    with file.open("rb") as opened:
        return opened.read(2) == b"#!"


def _by_git(top: Path, within: str) -> Iterator[tuple[str, bool]]:
    """A submodule, or any other repository inside, is listed as one folder, and so is asked in its turn."""
    folder = top / within
    is_installed = cache(lambda path: path != folder and (_is_installed(path) or is_installed(path.parent)))
    for is_tracked, which in ((False, ["--others", "--exclude-standard"]), (True, ["--cached"])):
        for path in git.paths(folder, "ls-files", *which):
            if not is_tracked and is_installed((folder / path).parent):
                continue
            if (is_tracked or path.endswith("/")) and is_repository(folder / path):
                yield from _by_git(top, f"{within}{path.rstrip('/')}/")
            else:
                yield within + path, is_tracked


def _by_walking(top: Path) -> Iterator[tuple[str, bool]]:
    seen = 0
    for folder, folders, names in os.walk(top):
        if (seen := seen + len(folders) + len(names)) > limits.FILES_WITHOUT_GIT:
            raise Invalid(
                f"{top} has over {limits.FILES_WITHOUT_GIT:,} files, "
                "and no git repository to say which are code."
            )
        folders[:] = [
            name for name in folders if not (is_for_outputs(name) or _is_installed(Path(folder, name)))
        ]
        yield from ((Path(folder, name).relative_to(top).as_posix(), False) for name in names)


def _is_installed(folder: Path) -> bool:
    """Other people's code, or a tool's own files."""
    if folder.name.startswith(".") or folder.name in ("node_modules", "site-packages", "__pycache__"):
        return True
    return any(os.path.lexists(folder / mark) for mark in ("pyvenv.cfg", "conda-meta"))


def is_repository(path: Path) -> bool:
    return os.path.lexists(path / ".git") and not path.is_symlink()


def _leads_within(link: Path, top: Path) -> bool:
    return Path(os.path.realpath(link)).is_relative_to(top)
