"""The little that the backend keeps on disk. The worker writes it, and the web server reads it."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from scheduling.backends.protocol import BackendError, FilesReport

from .names import checked
from .options import Options

# By node, then by holder.
Slots = dict[str, dict[str, list[int]]]


class StateFolder:
    def __init__(self, options: Options) -> None:
        self._root = options.state_dir
        # Several clusters may share the folder.
        cluster = repr((options.kubeconfig, options.node_selector, options.gpu_resource))
        self._slots = self._root / "slots" / hashlib.sha256(cluster.encode()).hexdigest()[:16]

    def read_slots(self) -> Slots:
        try:
            return dict(json.loads(self._slots.read_bytes()))
        except (OSError, ValueError):
            return {}

    def write_slots(self, slots: Slots) -> None:
        self._write(self._slots, json.dumps(slots).encode())

    def close(self, run_key: str) -> None:
        """Remember that the run must never start, for longer than the cluster does."""
        if not self.is_closed(run_key):
            self._write(self._run(run_key) / "closed", b"")

    def is_closed(self, run_key: str) -> bool:
        with _as_backend_error():
            return (self._run(run_key) / "closed").exists()

    def save_log(self, run_key: str, rank: int, offset: int, output: bytes) -> None:
        """The first line says how much of the log came before this part."""
        self._write(self._run(run_key) / f"{rank}.log", b"%d\n" % offset + output)

    def read_log(self, run_key: str, rank: int, start: int | None, limit: int) -> tuple[int, bytes]:
        with _as_backend_error():
            try:
                file = (self._run(run_key) / f"{rank}.log").open("rb")
            except FileNotFoundError:
                return 0, b""
            with file:
                header = file.readline()
                first = int(header)
                end = first + file.seek(0, os.SEEK_END) - len(header)
                offset = max(first, end - limit if start is None or start > end else start)
                file.seek(len(header) + offset - first)
                return offset, file.read(limit)

    def remove_run(self, run_key: str) -> FilesReport:
        with _as_backend_error(), suppress(FileNotFoundError):
            shutil.rmtree(self._run(run_key))
        return FilesReport()

    def _run(self, key: str) -> Path:
        return self._root / "runs" / checked(key)

    def _write(self, path: Path, content: bytes) -> None:
        with _as_backend_error():
            self._create_root()
            for folder in reversed(path.relative_to(self._root).parents[:-1]):
                (self._root / folder).mkdir(exist_ok=True)
                (self._root / folder).chmod(0o755)  # whatever the umask is
            draft = path.with_name(f".{path.name}.{os.urandom(8).hex()}")
            try:
                with draft.open("xb") as file:
                    os.fchmod(file.fileno(), 0o644)
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)

    def _create_root(self) -> None:
        """Only the data folder's owner, as whom the web server runs, can get in."""
        self._root.mkdir(0o700, parents=True, exist_ok=True)
        if os.geteuid() == 0:
            owner = self._root.parent.stat()
            os.chown(self._root, owner.st_uid, owner.st_gid, follow_symlinks=False)


@contextmanager
def _as_backend_error() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BackendError(f"The Kubernetes backend cannot use its folder: {error}") from error
