"""What the manual's recipes leave to the reader: a model, its data, and the Trainer's other options.

It runs inside a job. The first rank notes what it does, and in run 1 waits at DRILL_AT for the notice.
"""

import os
import time
from pathlib import Path

import gpuportal_job as job
import torch

STEPS = int(os.environ["STEPS"])
ROWS = [{"labels": float(number)} for number in range(200)]


def is_first_rank():
    return not torch.distributed.is_initialized() or torch.distributed.get_rank() == 0


def note(event):
    if not is_first_rank():
        return
    with Path(f"notes-{job.run_number()}").open("a") as notes:
        print(event, file=notes)
    if event == os.environ["DRILL_AT"] and job.run_number() == 1:
        Path("ready-for-drill").touch()
        while not job.notice_has_come() or "NEVER_GO_ON" in os.environ:
            time.sleep(0.05)
        time.sleep(1)  # the signal follows the file, and is to find this step under way


def export(step):
    note(f"export of step {step} begins")
    note("export ends")


def for_lightning():
    import lightning

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.zeros(1))

        def training_step(self, batch):
            note(f"step {self.global_step + 1}")
            return ((self.weight - batch["labels"]) ** 2).mean()

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())

    class Trainer(lightning.Trainer):
        def __init__(self, **options):
            # On CPU, Lightning cannot count its devices.
            devices = int(os.environ["PET_NPROC_PER_NODE"])
            super().__init__(accelerator="cpu", devices=devices, enable_progress_bar=False, **options)

        def save_checkpoint(self, path, *arguments, **options):
            if path == "model.ckpt":
                export(self.global_step)
            super().save_checkpoint(path, *arguments, **options)

    lightning.Trainer = Trainer
    return Model(), torch.utils.data.DataLoader(ROWS, num_workers=1), STEPS


def for_huggingface():
    import transformers

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.zeros(1))

        def forward(self, labels):
            return {"loss": ((self.weight - labels) ** 2).mean()}

    class Trainer(transformers.Trainer):
        def training_step(self, *arguments):
            note(f"step {self.state.global_step + 1}")
            return super().training_step(*arguments)

        def save_model(self, output_dir=None, _internal_call=False):
            if not _internal_call:
                export(self.state.global_step)
            super().save_model(output_dir, _internal_call)

    real_arguments = transformers.TrainingArguments

    def arguments(*given, **options):
        ours = {"use_cpu": True, "per_device_train_batch_size": 1, "dataloader_num_workers": 1}
        return real_arguments(*given, **options, **ours, disable_tqdm=True)

    # The package replaces itself in sys.modules as it loads.
    current = __import__("transformers")
    current.Trainer, current.TrainingArguments = Trainer, arguments
    return Model(), ROWS, STEPS
