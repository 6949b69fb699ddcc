"""What is not committed, as a patch that `git apply` takes."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath

from gpuportal import limits
from gpuportal.client.connection import Json
from gpuportal.core.lib.code_files import is_code

from . import git
from .listing import File, is_repository

# Whatever the repository's settings say: no colours, and no other program.
_PLAIN = ("--no-color", "--no-ext-diff", "--no-textconv", "--no-renames")
# Only that one is at another commit. It is asked for its own edits.
_SUBMODULES = ("--submodule=short", "--ignore-submodules=dirty")
PATHS_AT_ONCE = 200


def differences_in(top: Path, files: Sequence[File], *, has_commit: bool) -> Json:
    code = {file.path for file in files if file.is_code}
    new = [file.path for file in files if file.is_code and not (file.is_tracked and has_commit)]
    folders = {folder for path in code for folder in PurePosixPath(path).parents}
    repositories = sorted(folder for folder in folders if has_commit and _has_a_commit(top / folder))
    edited = {folder: _edited_in(top, folder, code) for folder in repositories}

    patch = b""
    for piece in _pieces(top, edited, new):
        if len(patch := patch + piece) > limits.DIFF_BYTES:
            break
    text = patch.decode(errors="replace").replace("\0", "\ufffd").encode()
    names = {*new, *(str(folder / path) for folder, paths in edited.items() for path in paths)}
    return {
        "edited_files": sorted(names)[: limits.CODE_FILES],
        "diff": text[: limits.DIFF_BYTES].decode(errors="ignore"),
        "diff_is_cut": len(text) > limits.DIFF_BYTES,
    }


def _has_a_commit(folder: Path) -> bool:
    return is_repository(folder) and bool(git.commit_of(folder))


def _edited_in(top: Path, repository: PurePosixPath, code: Collection[str]) -> list[str]:
    listed = git.paths(top / repository, "diff", "--name-only", *_PLAIN, *_SUBMODULES, "HEAD", "--")
    from_top = {path: str(repository / path) for path in listed}
    return [path for path, full in from_top.items() if full in code or _is_gone_or_a_submodule(top, full)]


def _is_gone_or_a_submodule(top: Path, path: str) -> bool:
    return path.isprintable() and is_code(path, is_tracked=True) and not (top / path).is_file()


def _pieces(top: Path, edited: Mapping[PurePosixPath, list[str]], new: Sequence[str]) -> Iterator[bytes]:
    for repository, paths in edited.items():
        prefixes = f"--src-prefix={'a' / repository}/", f"--dst-prefix={'b' / repository}/"
        for start in range(0, len(paths), PATHS_AT_ONCE):
            names = (f":(literal){path}" for path in paths[start : start + PATHS_AT_ONCE])
            options = "--unified=3", *prefixes, *_PLAIN, *_SUBMODULES
            yield git.ask(top / repository, "diff", *options, "HEAD", "--", *names) or b""
    yield from (_as_new_file(top, path) for path in new)


def _as_new_file(top: Path, path: str) -> bytes:
    content, mode = (top / path).read_bytes(), 755 if (top / path).stat().st_mode & 0o100 else 644
    header = f"diff --git a/{path} b/{path}\nnew file mode 100{mode}\n"
    if not content:
        return header.encode()
    if b"\0" in content:
        return f"{header}Binary files /dev/null and b/{path} differ\n".encode()
    lines = content.removesuffix(b"\n").split(b"\n")
    header += f"--- /dev/null\n+++ b/{path}\t\n@@ -0,0 +1,{len(lines)} @@\n"
    ending = b"" if content.endswith(b"\n") else b"\\ No newline at end of file\n"
    return header.encode() + b"".join(b"+" + line + b"\n" for line in lines) + ending
