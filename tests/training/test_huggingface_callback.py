"""The callback in one process, with the notice at each awkward moment."""

import errno
import multiprocessing
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from gpuportal import job

pytestmark = [pytest.mark.torch, pytest.mark.filterwarnings("ignore")]

BY_EPOCH = {"eval_strategy": "epoch", "save_strategy": "epoch", "save_total_limit": 1}


class Killed(BaseException):
    pass


def kill(*_):
    raise Killed


def train(events, at=None, *, resume=True, callbacks=(), **options):
    """Add to `events` what happens, and call `at[event]` when it does. Return the last step and weight."""
    import torch
    import transformers

    def note(event):
        events.append(event)
        (at or {}).get(event, lambda: None)()

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.zeros(1))

        def forward(self, labels):
            step = trainer.state.global_step
            note(f"step {step + 1}" if self.training else f"evaluation {step}")
            return {"loss": ((self.weight - labels) ** 2).mean()}

    options = {"max_steps": 10, "per_device_train_batch_size": 1, "lr_scheduler_type": "constant"} | options
    arguments = transformers.TrainingArguments(
        f"output-of-{job.checkpoint_dir().name}", use_cpu=True, disable_tqdm=True, **options
    )
    rows = [{"labels": float(number)} for number in range(4)]
    callbacks = [*callbacks, job.huggingface_callback()]
    trainer = transformers.Trainer(
        Model(), arguments, train_dataset=rows, eval_dataset=rows[:1], callbacks=callbacks
    )
    trainer.train(resume_from_checkpoint=job.huggingface_checkpoint() if resume else None)
    return trainer.state.global_step, trainer.model.weight.item()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"save_strategy": "no", "gradient_accumulation_steps": 2, "max_steps": 5},
        {"save_steps": 2, "save_total_limit": 1},
        {**BY_EPOCH, "max_steps": 9, "load_best_model_at_end": True},
        {"max_steps": -1, "num_train_epochs": 2, "eval_strategy": "epoch"},
    ],
    ids=str,
)
def test_whenever_the_notice_comes_everything_happens_once(notice, monkeypatch, options):
    undisturbed = []
    result = train(undisturbed, **options)
    left_early = []
    for number, moment in enumerate(dict.fromkeys(undisturbed)):
        monkeypatch.setenv("GPUPORTAL_CHECKPOINT_DIR", f"saves-{number}")
        events = []
        try:
            ended_with = train(events, {moment: notice.touch}, **options)
        except SystemExit as leaving:
            left_early.append((moment, leaving.code))
            notice.unlink()
            ended_with = train(events, **options)
        notice.unlink(missing_ok=True)
        assert (moment, events, ended_with) == (moment, undisturbed, result)
    steps_that_left = [each for each in left_early if each[0].startswith("step")]
    assert steps_that_left == [(f"step {step}", 143) for step in range(1, result[0])]


@pytest.mark.parametrize("options", [{}, {"save_strategy": "no"}, {"save_total_limit": 1}], ids=str)
def test_a_run_after_the_end_of_training_repeats_the_last_step_and_takes_no_more(next_run, options):
    first, again = train([], **options), []
    next_run()
    assert (train(again, **options), again) == (first, ["step 10"])


def test_a_run_after_an_early_stop_stops_there_too(next_run):
    import transformers

    class StopAtStep6(transformers.TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            control.should_training_stop = state.global_step >= 6

    first = train([], callbacks=[StopAtStep6()], save_steps=2)
    next_run()
    again = train([], callbacks=[StopAtStep6()], save_steps=2)
    assert (again, first[0]) == (first, 6)


def test_a_checkpoint_that_was_cut_short_is_not_resumed_from(notice, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(Killed):
        train([], {"step 6": lambda: patch.setattr("torch.save", kill)}, save_steps=3)
    assert Path("output-of-saves/checkpoint-6").exists()
    events = []
    train(events, save_steps=3)
    assert events[0] == "step 4"


def test_the_output_folder_may_be_on_another_disk(notice, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    monkeypatch.setattr("os.link", refuse)
    with pytest.raises(SystemExit):
        train([], {"step 3": notice.touch})
    notice.unlink()
    events = []
    train(events)
    assert events[0] == "step 4"


def test_a_script_that_could_not_resume_is_told(next_run):
    with pytest.raises(ValueError, match="save_only_model"):
        train([], save_only_model=True)
    train([])
    next_run()
    with pytest.raises(RuntimeError, match=r"resume_from_checkpoint=job\.huggingface_checkpoint"):
        train([], resume=False)


def test_a_second_training_does_not_resume_from_the_first_ones_save(notice, monkeypatch):
    first, second = [], []
    train(first)
    with pytest.raises(RuntimeError, match="set GPUPORTAL_CHECKPOINT_DIR"):
        train(second)
    monkeypatch.setenv("GPUPORTAL_CHECKPOINT_DIR", str(job.checkpoint_dir() / "second"))
    train(second)
    assert second == first


def test_outside_a_job_each_try_trains_afresh(notice, monkeypatch):
    monkeypatch.delenv("GPUPORTAL_CHECKPOINT_DIR")
    first, second = [], []
    train(first), train(second)
    assert first == second != []


def terminate():
    signal.raise_signal(signal.SIGTERM)


@pytest.mark.parametrize(
    ("at", "exit_code"),
    [({}, -signal.SIGTERM), ({"step 2": kill}, -signal.SIGTERM), ({"step 2": terminate}, 143)],
    ids=["ended", "failed", "still training"],
)
def test_a_pools_worker_can_be_terminated_and_saves_first_if_it_is_training(notice, at, exit_code):
    def train_and_be_terminated():
        with suppress(Killed):
            train([], at)
        terminate()

    worker = multiprocessing.get_context("fork").Process(target=train_and_be_terminated, daemon=True)
    worker.start()
    worker.join()
    assert worker.exitcode == exit_code
