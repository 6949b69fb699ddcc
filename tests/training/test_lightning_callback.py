"""The callback in one process, with the notice at each awkward moment."""

import importlib
import multiprocessing
import signal
import time
from contextlib import suppress

import pytest

from gpuportal import job

pytestmark = [pytest.mark.torch, pytest.mark.filterwarnings("ignore")]


class Killed(BaseException):
    pass


def kill():
    raise Killed


def fit(events, at=None, *, package="lightning.pytorch", batches=4, resume=True, every_s=1800, **options):
    """Add to `events` what happens, and call `at[event]` when it does. All batches are alike."""
    import torch

    lightning = importlib.import_module(package)

    def note(event):
        events.append(event)
        (at or {}).get(event, lambda: None)()

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.zeros(()))

        def training_step(self, batch, index):
            note(f"batch {self.current_epoch}.{index}")
            return (self.weight - 1) ** 2

        def validation_step(self, batch):
            note(f"validation {self.current_epoch}")
            self.log("flat", 1.0, batch_size=1)

        def test_step(self, batch):
            note("test")

        def on_train_epoch_end(self):
            note(f"epoch end {self.current_epoch}")

        def on_train_end(self):
            note("train end")

        def configure_optimizers(self):
            optimizer = torch.optim.Adam([self.weight], lr=0.1)
            return [optimizer], [torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)]

    callbacks = [*options.pop("callbacks", []), job.lightning_callback(every_s)]
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    options = {"max_epochs": 3, "num_sanity_val_steps": 0, "accelerator": "cpu"} | quiet | options
    trainer = lightning.Trainer(callbacks=callbacks, **options)
    loaders = [torch.utils.data.DataLoader(range(length)) for length in (batches, 1)]
    trainer.fit(Model(), *loaders, ckpt_path=job.lightning_checkpoint() if resume else None)
    return trainer


def result_of(trainer):
    return trainer.global_step, trainer.lightning_module.weight.item()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_steps": 10},
        {"accumulate_grad_batches": 2},
        {"batches": 1},
        {"check_val_every_n_epoch": 2},
        {"limit_val_batches": 0},
    ],
    ids=str,
)
def test_whenever_the_notice_comes_everything_happens_once(notice, monkeypatch, options):
    undisturbed = []
    result = result_of(fit(undisturbed, **options))
    left_early = []
    for number, moment in enumerate(undisturbed):
        monkeypatch.setenv("GPUPORTAL_CHECKPOINT_DIR", f"saves-{number}")
        events = []
        try:
            trainer = fit(events, {moment: notice.touch}, **options)
        except SystemExit as leaving:
            left_early.append((moment, leaving.code))
            notice.unlink()
            trainer = fit(events, **options)
        notice.unlink(missing_ok=True)
        assert (moment, events, result_of(trainer)) == (moment, undisturbed, result)
    assert {("batch 0.0", 143), ("epoch end 1", 143)} <= set(left_early)
    assert "train end" not in dict(left_early)


def test_sigterm_alone_is_a_notice_under_lightnings_older_name_too(notice):
    events = []
    with pytest.raises(SystemExit, match="143"):
        fit(events, {"batch 0.1": lambda: signal.raise_signal(signal.SIGTERM)}, package="pytorch_lightning")
    assert events == ["batch 0.0", "batch 0.1"]
    assert job.lightning_checkpoint()


def test_sigterm_does_not_cut_short_a_test_after_training(notice):
    events = []
    trainer = fit(events, {"test": lambda: signal.raise_signal(signal.SIGTERM)})
    trainer.test(trainer.lightning_module, iter(range(3)))
    assert events.count("test") == 3


@pytest.mark.parametrize("stops_early", [False, True])
def test_a_run_after_the_end_of_training_trains_no_more(next_run, stops_early):
    from lightning.pytorch.callbacks import EarlyStopping

    def run(events):
        return result_of(fit(events, callbacks=[EarlyStopping("flat", patience=1)] if stops_early else []))

    first, again = run([]), []
    next_run()
    assert (run(again), again) == (first, [])
    assert first[0] == (8 if stops_early else 12)


def test_a_kill_in_the_models_last_hook_runs_that_hook_again(notice):
    with pytest.raises(Killed):
        fit([], {"train end": kill}, every_s=0)
    events = []
    fit(events)
    assert events == ["batch 2.3", "validation 2", "epoch end 2", "train end"]


def test_a_save_that_is_written_in_the_background_is_waited_for(notice):
    from lightning.pytorch.plugins.io import AsyncCheckpointIO, TorchCheckpointIO

    class Slow(TorchCheckpointIO):
        def save_checkpoint(self, *arguments, **options):
            time.sleep(0.2)
            super().save_checkpoint(*arguments, **options)

    found = []
    look = {"batch 0.1": lambda: found.extend(path.name for path in job.latest().iterdir())}
    fit([], look, every_s=0, max_steps=2, plugins=[AsyncCheckpointIO(Slow())])
    assert found == ["last.ckpt"]


def test_a_worker_that_is_forked_after_training_can_be_terminated(notice):
    fit([])
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(signal.getsignal, [signal.SIGTERM]) == signal.SIG_DFL


def terminate():
    signal.raise_signal(signal.SIGTERM)


@pytest.mark.parametrize(
    ("at", "exit_code"),
    [({}, -signal.SIGTERM), ({"batch 0.1": kill}, -signal.SIGTERM), ({"batch 0.1": terminate}, 143)],
    ids=["ended", "failed", "still training"],
)
def test_a_pools_worker_can_be_terminated_and_saves_first_if_it_is_training(notice, at, exit_code):
    def train_and_be_terminated():
        with suppress(Killed):
            fit([], at)
        terminate()

    worker = multiprocessing.get_context("fork").Process(target=train_and_be_terminated, daemon=True)
    worker.start()
    worker.join()
    assert worker.exitcode == exit_code


def test_a_script_that_would_start_again_from_zero_is_told(next_run):
    fit([])
    next_run()
    with pytest.raises(RuntimeError, match=r"ckpt_path=job\.lightning_checkpoint"):
        fit([], resume=False)


def test_a_second_training_does_not_resume_from_the_first_ones_save(notice, monkeypatch):
    first, second = [], []
    fit(first)
    with pytest.raises(RuntimeError, match="set GPUPORTAL_CHECKPOINT_DIR"):
        fit(second)
    monkeypatch.setenv("GPUPORTAL_CHECKPOINT_DIR", str(job.checkpoint_dir() / "second"))
    fit(second)
    assert second == first


def test_two_trainings_at_once_cannot_share_a_folder(notice):
    def fit_beside():
        with multiprocessing.get_context("fork").Pool(1) as pool:
            pool.apply(fit, [[]])

    with pytest.raises(RuntimeError, match="Another training"):
        fit([], {"batch 0.0": fit_beside})


def test_the_checkpoint_folder_is_unchanged_until_the_first_save(notice):
    with pytest.raises(Killed):
        fit([], {"batch 1.0": kill})
    assert list(job.checkpoint_dir().iterdir()) == []


def test_a_script_that_leaves_out_num_nodes_is_told(notice, monkeypatch):
    monkeypatch.setenv("GPUPORTAL_NODES", "2")
    with pytest.raises(ValueError, match=r"num_nodes=job\.nodes"):
        fit([])


def test_outside_a_job_each_try_trains_afresh(notice, monkeypatch):
    monkeypatch.delenv("GPUPORTAL_CHECKPOINT_DIR")
    first, second = [], []
    fit(first), fit(second)
    assert first == second != []
