"""Takes the run's folder as its last argument, and an order on stdin.

Closes its output once the run is claimed.
"""

import os
import sys
import time
from pathlib import Path

from . import processes
from .order import Order
from .run_folder import RunFolder, RunLock
from .supervision import Supervision


def main() -> None:
    folder = RunFolder(Path(sys.argv[-1]))
    order = Order.from_json(sys.stdin.read())
    if os.fork():  # the caller reaps this process now, and is never the supervisor's parent
        os._exit(0)
    os.setsid()
    os.chdir("/")
    os.umask(0o022)

    supervision = Supervision(folder, order)
    if folder.decide(_claim(order)):
        _let_go_of_caller(folder)
        supervision.run()


def _claim(order: Order) -> RunLock:
    supervisor = processes.find(os.getpid())
    if supervisor is None:
        sys.exit("The local backend needs Linux, with /proc mounted.")
    return RunLock(
        supervisor=supervisor,
        boot_id=processes.boot_id(),
        claimed_at=time.time(),
        marker=order.marker,
        done_file=order.done_file,
        checkpoint_dir=order.checkpoint_dir,
        first_node=order.ranks[0].node,
        gpu_uuids=[uuid for rank in order.ranks for uuid in rank.gpu_uuids],
        cgroup=order.scope.cgroup if order.scope else "",
    )


def _let_go_of_caller(folder: RunFolder) -> None:
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(nothing, 1)
    os.dup2(os.open(folder.path / "supervisor.err", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644), 2)


if __name__ == "__main__":
    main()
