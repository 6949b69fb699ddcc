"""Helps a job to carry on where it was preempted.

It needs only Python 3.9's standard library, so it can be copied beside your code:
`gpuportal job-module > gpuportal_job.py`. Outside the portal, no notice ever comes.

    state = load(job.latest() / "state.pt") if job.latest() else start()
    while not state.finished:
        step(state)
        if job.notice_has_come() and not state.finished:
            with job.saving() as folder:
                save(state, folder / "state.pt")
            sys.exit(143)
    job.done()

`lightning_callback()` and `huggingface_callback()` do the same inside those frameworks' own loops.
"""

from __future__ import annotations

import importlib
import json
import math
import multiprocessing.util
import os
import shutil
import signal
import sys
import tempfile
import time
import traceback
import urllib.request
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.error import HTTPError

_SAVE_PREFIX = "gpuportal-save-"
_REPORT_TIMEOUT_S = 2
_RESULTS_PATIENCE_S = 30
_PARENTS_PATIENCE_S = 300
_LIGHTNING_FILE = "last.ckpt"
_STOPPED_EARLY_FILE = "stopped-early"
# Not 0, so that neither `train && export` nor anything else takes a run that left early for a success.
_EXIT_CODE_AFTER_NOTICE = 128 + signal.SIGTERM
_TRAINER_MODULES = {
    "lightning.pytorch.trainer.trainer",
    "pytorch_lightning.trainer.trainer",
    "transformers.trainer",
}
_caught: list[int] = []
_may_say_done = True


def run_number() -> int:
    """1 in the job's first run, 2 in the next, and so on."""
    return int(os.environ.get("GPUPORTAL_RUN") or int(os.environ.get("SLURM_RESTART_COUNT", "0")) + 1)


def nodes() -> int:
    """How many nodes the run has."""
    return int(os.environ.get("GPUPORTAL_NODES") or os.environ.get("SLURM_JOB_NUM_NODES", "1"))


def catch_signal(number: int = signal.SIGTERM) -> None:
    """Take this signal for the notice, instead of dying of it. Call it from the main thread."""
    signal.signal(number, lambda caught, _frame: _caught.append(caught))


def notice_has_come() -> bool:
    """Cheap enough to ask at every step. Ranks learn of it at different moments, so they must agree on it."""
    file = os.environ.get("GPUPORTAL_NOTICE_FILE")
    return bool(_caught or (file and Path(file).exists()))


def seconds_left() -> float:
    """Until the job is killed: infinite before the notice, and 0 if the notice does not say."""
    try:
        return max(0, int(Path(os.environ["GPUPORTAL_NOTICE_FILE"]).read_text()) - time.time())
    except (KeyError, OSError, ValueError):
        return 0 if notice_has_come() else math.inf


def checkpoint_dir() -> Path:
    """The same in all runs of the job. Where the portal gives none, it is under ./checkpoints."""
    elsewhere = Path("checkpoints", os.environ.get("SLURM_JOB_ID", ""))
    folder = Path(os.environ.get("GPUPORTAL_CHECKPOINT_DIR") or elsewhere).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def latest() -> Path | None:
    """The folder of the last save that was completed."""
    link = checkpoint_dir() / "latest"
    return link.parent / link.readlink() if link.exists() else None


@contextmanager
def saving() -> Iterator[Path]:
    """An empty folder to save into. If the block ends well it becomes `latest()`, and older saves go.

    A kill at any moment leaves either the old save or the new one, whole. Use it in one process at a time.
    In a run that a later one has replaced, it raises RuntimeError and leaves that run's saves alone.
    """
    parent = checkpoint_dir()
    folder = Path(tempfile.mkdtemp(prefix=_SAVE_PREFIX, dir=parent))
    # A rename replaces a link in one step, which it cannot do to a folder.
    link = parent / f"{folder.name}.link"
    try:
        yield folder
        for path in [*folder.rglob("*"), folder]:
            _flush(path)
        # In this order, a run that freezes at any line is harmless when it wakes. If it passed the check,
        # its list holds nothing of a later run's, and that run removes its link before saving.
        link.symlink_to(folder.name)
        older = set(parent.glob(f"{_SAVE_PREFIX}*")) - {folder, link}
        _refuse_if_replaced()
        for path in older:
            if path.is_symlink():
                path.unlink(missing_ok=True)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        link.unlink(missing_ok=True)
        raise
    link.replace(parent / "latest")
    _flush(parent)
    for path in older:
        shutil.rmtree(path, ignore_errors=True)
    report_saved()


def report_saved() -> None:
    """Tell the job's page. `saving` does so by itself. It never fails, even if the portal is down."""
    if url := os.environ.get("GPUPORTAL_SAVED_URL"):
        with suppress(OSError, HTTPException):
            urllib.request.urlopen(url, data=b"", timeout=_REPORT_TIMEOUT_S).close()


def report(**numbers: float) -> None:
    """Show a few results on the job's page and its sweep's, as in `report(loss=0.31)`. The last value counts.

    If the portal refuses them or stays away, it says so on stderr, and the job goes on.
    """
    values = {name: float(value) if math.isfinite(value) else None for name, value in numbers.items()}
    if url := os.environ.get("GPUPORTAL_RESULTS_URL"):
        try:
            _call(url, json.dumps(values).encode(), patience_s=_RESULTS_PATIENCE_S)
        except (OSError, HTTPException) as error:
            print(f"GPU Portal did not take the results {values}: {error}", file=sys.stderr)


def parents(step: str | None = None) -> list[dict[str, Any]]:
    """The jobs that this one came after, and that have finished. With `step`, those of that step alone.

    Each has `id`, `name`, `step`, `checkpoint_dir`, its `values` in its sweep, and its reported `results`.
    """
    url = os.environ.get("GPUPORTAL_PARENTS_URL")
    finished = json.loads(_call(url, None, patience_s=_PARENTS_PATIENCE_S)) if url else []
    return [each for each in finished if step in (None, each["step"])]


def _call(url: str, body: bytes | None, *, patience_s: float) -> bytes:
    """Tries again while the portal is away, as during a restart."""
    request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
    deadline = time.monotonic() + patience_s
    while True:
        try:
            with urllib.request.urlopen(request, timeout=patience_s) as answer:
                return bytes(answer.read())
        except (OSError, HTTPException) as error:
            if isinstance(error, HTTPError) and error.code < 500 and error.code != 429:
                raise OSError(error.read().decode(errors="replace")[:500]) from None
            if time.monotonic() >= deadline:
                raise
        time.sleep(1)


def done() -> None:
    """Say that the work is finished, so that an exit after a notice is not taken for a preemption.

    Call it last, once the results are written. After training with a callback, only the first rank's call
    counts, since the others get here while it is still writing.
    """
    if _may_say_done and (path := os.environ.get("GPUPORTAL_DONE_FILE")):
        Path(path).touch()


def lightning_callback(save_every_s: float = 1800) -> Any:
    """At the notice, saves and ends the process. It also saves at intervals, and when training ends.

    trainer = Trainer(num_nodes=job.nodes(), callbacks=[job.lightning_callback()])
    trainer.fit(model, loader, ckpt_path=job.lightning_checkpoint())
    """
    # Lightning has two names, each with classes of its own.
    names = [name for name in ("lightning.pytorch", "pytorch_lightning") if name in sys.modules]
    bases = [importlib.import_module(name).Callback for name in names or ["lightning.pytorch"]]
    return _callback(_LightningHooks, bases, save_every_s)


def lightning_checkpoint() -> str | None:
    """For `trainer.fit(ckpt_path=...)`: the callback's last save, or None."""
    folder = latest() if _is_in_a_job() else None
    return str(folder / _LIGHTNING_FILE) if folder else None


def huggingface_callback() -> Any:
    """At the notice, saves and ends the process. It also keeps the Trainer's own saves to resume from.

    trainer = Trainer(model, arguments, callbacks=[job.huggingface_callback()])
    trainer.train(resume_from_checkpoint=job.huggingface_checkpoint())
    """
    return _callback(_HuggingFaceHooks, [importlib.import_module("transformers").TrainerCallback])


def huggingface_checkpoint() -> str | None:
    """For `trainer.train(resume_from_checkpoint=...)`: the callback's last save, or None."""
    folder = latest() if _is_in_a_job() else None
    return str(folder) if folder else None


class _LightningHooks:
    def __init__(self, save_every_s: float) -> None:
        self._save_every_s = save_every_s
        self._saved_at = time.monotonic()
        self._last_step = 0
        self._unfinished_save = ExitStack()

    def setup(self, trainer: Any, module: Any, stage: str) -> None:
        if stage == "fit" and trainer.num_nodes != nodes():
            raise ValueError(f"This job has {nodes()} nodes. Give the Trainer num_nodes=job.nodes().")
        # Lightning's own handler broadcasts in the middle of whatever the ranks are doing, and then exits
        # with 0 and no save. No option turns it off, and it is installed anew for each fit or test.
        trainer._signal_connector._sigterm_notifier_fn = lambda *_: None
        _join_training(is_first_rank=trainer.is_global_zero)

    def on_fit_start(self, trainer: Any, module: Any) -> None:
        if trainer.is_global_zero:
            _claim_the_folder()
        # Lightning's checkpoint does not say that training had stopped early, so it would train on.
        if trainer.ckpt_path and Path(trainer.ckpt_path).with_name(_STOPPED_EARLY_FILE).exists():
            trainer.should_stop = True

    def on_train_start(self, trainer: Any, module: Any) -> None:
        _refuse_to_start_again(trainer.global_step, "fit(ckpt_path=job.lightning_checkpoint())")
        self._last_step = trainer.global_step

    def on_train_batch_end(self, trainer: Any, *_: Any) -> None:
        # A save after an epoch's last batch would resume without that epoch's validation and closing hooks.
        if not (trainer.is_last_batch or trainer.should_stop or trainer.global_step == trainer.max_steps):
            self._save_if_due(trainer)

    def on_train_epoch_start(self, trainer: Any, module: Any) -> None:
        if trainer.global_step != self._last_step:
            # Lightning does this next. A save that counted the last epoch's batches would skip this one.
            trainer.fit_loop.epoch_loop.batch_progress.reset_on_run()
            self._save_if_due(trainer)

    def on_train_end(self, trainer: Any, module: Any) -> None:
        folder = self._write_save(trainer)
        if trainer.should_stop and trainer.is_global_zero:
            (folder / _STOPPED_EARLY_FILE).touch()

    def on_fit_end(self, trainer: Any, module: Any) -> None:
        # Only now, because a run that resumes from the last save skips everyone's on_train_end.
        self._unfinished_save.close()
        if trainer.is_global_zero:
            _claim_file().write_text("ended")

    def _save_if_due(self, trainer: Any) -> None:
        if trainer.global_step == self._last_step:
            return  # gradients are being accumulated, and a save would not hold them
        self._last_step = trainer.global_step
        is_due = notice_has_come() or time.monotonic() - self._saved_at >= self._save_every_s
        if not trainer.strategy.reduce_boolean_decision(is_due, all=False):
            return
        self._write_save(trainer)
        self._unfinished_save.close()
        self._saved_at = time.monotonic()
        # This also keeps every rank here until the save is complete.
        if trainer.strategy.reduce_boolean_decision(notice_has_come(), all=False):
            # Lightning kills a node's first rank, while it closes its loggers, if another there has failed.
            sys.exit(_EXIT_CODE_AFTER_NOTICE if trainer.local_rank == 0 else 0)

    def _write_save(self, trainer: Any) -> Path:
        folder = self._unfinished_save.enter_context(saving()) if trainer.is_global_zero else None
        folder = trainer.strategy.broadcast(folder)  # under a sharded strategy, every rank writes a part
        trainer.save_checkpoint(folder / _LIGHTNING_FILE, weights_only=False)
        trainer.strategy.checkpoint_io.teardown()  # waits for one that writes in the background
        trainer.strategy.barrier()
        return folder


class _HuggingFaceHooks:
    """The Trainer writes its checkpoints in place, so each becomes `latest()` only once it is whole.

    It takes a step before it looks whether any is left. So a run never resumes from the step at which
    training ended, but from the one before it.
    """

    _save_is_due = False

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if args.save_only_model:
            raise ValueError("With save_only_model, a checkpoint holds too little to resume from.")
        if state.is_world_process_zero:
            _claim_the_folder()
        _refuse_to_start_again(
            state.global_step, "train(resume_from_checkpoint=job.huggingface_checkpoint())"
        )
        _join_training(is_first_rank=state.is_world_process_zero)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._save_is_due = (
            self._any_rank(notice_has_come(), args) or state.global_step == state.max_steps - 1
        )
        if state.epoch % 1:  # an epoch's last step is saved after that epoch's evaluation
            self._ask_for_save(control)

    def on_epoch_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._ask_for_save(control)

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._save_is_due = False
        # Asking also waits for every rank to have written its part.
        if self._any_rank(control.should_training_stop, args):
            return
        if state.is_world_process_zero:
            written = Path(args.output_dir, f"checkpoint-{state.global_step}")
            with saving() as folder:
                shutil.copytree(written, folder, copy_function=_link_or_copy, dirs_exist_ok=True)
        if self._any_rank(notice_has_come(), args):
            sys.exit(_EXIT_CODE_AFTER_NOTICE)

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.is_world_process_zero:
            _claim_file().write_text("ended")

    def _ask_for_save(self, control: Any) -> None:
        if self._save_is_due and not control.should_training_stop:
            control.should_save = True

    @staticmethod
    def _any_rank(answer: bool, args: Any) -> bool:
        if args.world_size == 1:
            return answer
        torch = importlib.import_module("torch")
        ayes = torch.tensor(int(answer), device=args.device)
        torch.distributed.all_reduce(ayes)
        return bool(ayes)


def _refuse_if_replaced() -> None:
    """As when its node was cut off. Listing the folder makes NFS ask its server."""
    if name := os.environ.get("GPUPORTAL_ALIVE_FILE"):
        file = Path(name)
        if file not in file.parent.iterdir() and not file.exists():
            raise RuntimeError("This run is over or has been replaced by a later one, so it may not save.")


def _is_in_a_job() -> bool:
    return "GPUPORTAL_CHECKPOINT_DIR" in os.environ or "SLURM_JOB_ID" in os.environ


def _callback(hooks: type, bases: list[type], *arguments: Any) -> Any:
    """Outside a job it does nothing, or a script's second try would resume from the end of its first."""
    if _is_in_a_job():
        return type("SaveOnNotice", (hooks, *bases), {})(*arguments)
    return type("SaveOnNotice", tuple(bases), {})()


def _refuse_to_start_again(step: int, call: str) -> None:
    if step == 0 and latest():
        raise RuntimeError(f"This job has a save, but training began at step 0. Call trainer.{call}.")


def _claim_file() -> Path:
    """Beside the done file, which is this run's alone. A change in the checkpoint folder counts as a save."""
    folder = checkpoint_dir()
    beside = os.environ.get("GPUPORTAL_DONE_FILE") or folder / f"run-{run_number()}"
    return Path(f"{beside}.training-{zlib.crc32(bytes(folder))}")


def _claim_the_folder() -> None:
    """Refuse while another process trains there, or once a training has ended. One that failed may retry."""
    descriptor = os.open(_claim_file(), os.O_WRONLY | os.O_CREAT, 0o600)  # left open, to keep the lock
    is_taken = os.fstat(descriptor).st_size > 0
    try:
        os.lockf(descriptor, os.F_TLOCK, 0)
    except OSError as error:  # some network disks have no locks
        is_taken |= isinstance(error, (BlockingIOError, PermissionError))
    if is_taken:
        raise RuntimeError(
            f"Another training in this run uses {checkpoint_dir()}, and each would resume from the other's "
            "save. For each training, set GPUPORTAL_CHECKPOINT_DIR to its own folder inside that one."
        )


def _join_training(*, is_first_rank: bool) -> None:
    """SIGTERM stays caught after training too, so that the rest of the script has the grace to finish in."""
    global _may_say_done
    _may_say_done = is_first_rank
    signal.signal(signal.SIGTERM, _on_sigterm)
    multiprocessing.util.register_after_fork(_join_training, _set_up_worker)


def _is_training() -> bool:
    """Read from the stack, because Hugging Face tells no callback of a training that raises."""
    return any(frame.f_globals.get("__name__") in _TRAINER_MODULES for frame, _ in traceback.walk_stack(None))


def _on_sigterm(number: int, _frame: object) -> None:
    # A multiprocessing pool ends its idle workers with this signal, and then waits for them for ever.
    if multiprocessing.current_process().daemon and not _is_training() and not notice_has_come():
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
    _caught.append(number)


def _set_up_worker(_: object) -> None:
    # torchrun signals a rank's whole process group. A data loader's workers would die of that, and take
    # down the trainer that is trying to save.
    if "TORCHELASTIC_RUN_ID" in os.environ:
        os.setpgid(0, 0)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # or its parent could not terminate it


def _link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
