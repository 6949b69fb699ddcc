"""Packing a frozen copy. scheduling/code_versions/prologue.sh unpacks it.

Code is under code/. Other tracked files are under rest/, for a node that does not see the original folder.
The same files always give the same bytes, so that the portal stores them once.
"""

import gzip
import io
import os
import re
import tarfile
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path, PurePosixPath

from gpuportal import limits
from gpuportal.client.errors import Invalid

from .listing import File

# More than a file's header takes, once it is compressed.
HEADER_BYTES = 300


def pack(top: Path, files: Sequence[File], code: Mapping[str, bytes], warn: Callable[[str], None]) -> bytes:
    members = {f"code/{file.path}": file for file in files if file.is_code or _leads_to_code(top, file, code)}
    room = limits.SNAPSHOT_BYTES - len(_archive(top, members, code))
    if room < 0:
        largest = ", ".join(sorted(code, key=lambda path: -len(code[path]))[:3])
        raise Invalid(
            f"A snapshot is at most {limits.format_bytes(limits.SNAPSHOT_BYTES)} when compressed, and the "
            f"code in {top} is larger. Its largest files are {largest}."
        )
    left_out = []
    for file in sorted(set(files) - set(members.values()), key=lambda file: (file.size, file.path)):
        if (room := room - file.size - HEADER_BYTES) >= 0:
            members[f"rest/{file.path}"] = file
        else:
            left_out.append(file.path)
    if left_out:
        others = f" and {len(left_out) - 1:,} more" if left_out[1:] else ""
        warn(f"The snapshot has no room for {left_out[-1]}{others}. A node needs the original for that.")
    return _archive(top, members, code)


def check_stays_inside(command: str, top: Path, folder: Path, code: Collection[str]) -> None:
    """A full path would lead a run back to the original, and nothing would show it."""
    places = {".", *code, *(str(parent) for path in code for parent in PurePosixPath(path).parents)}
    spelt_out = re.sub(r"\$HOME\b|\$\{HOME\}|(?<![\w/])~(?=/)", lambda _: str(Path.home()), command)
    for quoted, bare in re.findall(r"""['"](/[^'"]*)['"]|(?<![\w./})-])(/[^\s'";:,&|<>()]*)""", spelt_out):
        real = Path(os.path.realpath(quoted or bare))
        if real.is_relative_to(top) and real.relative_to(top).as_posix() in places:
            raise Invalid(
                f"The command names {quoted or bare}, which is the original and not the snapshot. "
                f"Write it as {os.path.relpath(real, folder)}"
            )


def _leads_to_code(top: Path, file: File, code: Collection[str]) -> bool:
    if not file.is_link or not (target := Path(os.path.realpath(top / file.path))).is_relative_to(top):
        return False
    path = target.relative_to(top).as_posix()
    return path in code or any(each.startswith(f"{path}/") for each in code)


def _archive(top: Path, members: Mapping[str, File], code: Mapping[str, bytes]) -> bytes:
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w", format=tarfile.GNU_FORMAT) as archive:
        for name, file in members.items():
            member, path = tarfile.TarInfo(name), top / file.path
            if file.is_link:
                target = Path(os.path.realpath(path))
                link = os.path.relpath(target, path.parent) if target.is_relative_to(top) else path.readlink()
                member.type, member.linkname = tarfile.SYMTYPE, str(link)
                archive.addfile(member)
            else:
                content = code[file.path] if file.is_code else path.read_bytes()
                member.size, member.mode = len(content), 0o755 if path.stat().st_mode & 0o100 else 0o644
                archive.addfile(member, io.BytesIO(content))
    return gzip.compress(packed.getvalue(), compresslevel=6, mtime=0)
