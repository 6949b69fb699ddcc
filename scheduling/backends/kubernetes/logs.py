"""A rank's log: from its kubelet while the Pod lasts, and from the portal's copy after that."""

import logging
from collections.abc import Iterable, Sequence

from gpuportal.limits import KUBERNETES_LOG_BYTES
from scheduling.backends.log_text import as_chunk
from scheduling.backends.protocol import BackendError, LogChunk, RunRef

from . import names
from .api import Api, Rejected
from .options import Options
from .reading.pods import Pod
from .state import StateFolder

logger = logging.getLogger(__name__)

# Apart from the caller's budget, so that a silent kubelet cannot keep a Pod from being deleted.
SAVING_BUDGET_S = 6.0


def read_log(options: Options, run: RunRef, rank: int, start: int | None, limit: int) -> LogChunk:
    state = StateFolder(options)
    try:
        live = _read_live(options, names.pod_name(run.key, rank), start, limit)
    except BackendError:
        if not state.read_log(run.key, rank, None, 1)[1]:
            raise
        live = None
    offset, output = live or state.read_log(run.key, rank, start, limit)
    return as_chunk(output, offset=offset, asked_start=start)


def save_logs(options: Options, run: RunRef, pods: Sequence[Pod]) -> list[Pod]:
    """Return the Pods whose logs could not be saved."""
    api, state = Api(options, budget_s=SAVING_BUDGET_S), StateFolder(options)
    ranks = {names.pod_name(run.key, rank): rank for rank in range(run.ranks)}
    unsaved = []
    for pod in pods:
        if pod.log_is_readable and pod.name in ranks:
            try:
                offset, output = _tail(_stream(api, pod.name), KUBERNETES_LOG_BYTES)
                state.save_log(run.key, ranks[pod.name], offset, output)
            except BackendError as error:
                logger.warning("Cannot save the log of %s: %s", pod.name, error)
                unsaved.append(pod)
    return unsaved


def _read_live(options: Options, name: str, start: int | None, limit: int) -> tuple[int, bytes] | None:
    api = Api(options)
    found = api.get(api.path("pods", name))
    if found is None or not Pod.parse(found).log_is_readable:
        return None
    try:
        offset, output = _tail(_stream(api, name, up_to=None if start is None else start + limit), limit)
    except Rejected as error:
        if error.code not in (400, 404):  # the container or the Pod has just gone
            raise
        return None
    # A log that ends before `start` has been rotated, and is read from its new end.
    if start is not None and offset <= start <= offset + len(output):
        return start, output[start - offset :]
    return offset, output


def _stream(api: Api, name: str, *, up_to: int | None = None) -> Iterable[bytes]:
    """Kubernetes can only give a log from its beginning."""
    params = {"container": names.CONTAINER} | ({"limitBytes": str(up_to)} if up_to else {})
    return api.stream("GET", api.path("pods", name, "log"), params=params)


def _tail(pieces: Iterable[bytes], limit: int) -> tuple[int, bytes]:
    kept, length = bytearray(), 0
    for piece in pieces:
        length += len(piece)
        kept += piece
        del kept[: max(0, len(kept) - limit)]
    return length - len(kept), bytes(kept)
