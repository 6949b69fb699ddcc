"""Data-parallel training that survives preemption, and ends with the weights of an undisturbed run.

    gpuportal job-module > gpuportal_job.py
    gpuportal run --gpus 2 --slice 30m --notice none --follow -- torchrun train.py

The notice is the file alone, because torchrun would kill its workers 30 seconds after a signal.
"""

import argparse
import os

import gpuportal_job as job
import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

FEATURES, BATCH = 32, 64


def batch_for(step: int, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    """All randomness follows from the step and the rank, so that a save need not hold its state."""
    torch.manual_seed(step * dist.get_world_size() + dist.get_rank())
    inputs = torch.randn(BATCH, FEATURES, device=device)
    return inputs, inputs.sin().sum(dim=1, keepdim=True)


def any_rank_has_notice(device: torch.device) -> bool:
    """All must stop after the same step. One that left alone would leave the others waiting for it."""
    noticed = torch.tensor(int(job.notice_has_come()), device=device)
    dist.all_reduce(noticed, dist.ReduceOp.MAX)
    return bool(noticed)


def train(steps: int, save_every: int, device: torch.device) -> None:
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(FEATURES, 128), nn.GELU(), nn.Dropout(0.1), nn.Linear(128, 1))
    model = DistributedDataParallel(network.to(device))
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    parts = {"network": network, "optimizer": optimizer, "schedule": schedule}
    is_first_rank, step = dist.get_rank() == 0, 0

    if folder := job.latest():
        saved = torch.load(folder / "state.pt", map_location=device)
        for name, part in parts.items():
            part.load_state_dict(saved[name])
        step = saved["step"]
    if is_first_rank:
        print(f"Run {job.run_number()} begins at step {step}", flush=True)

    while step < steps:
        inputs, targets = batch_for(step, device)
        loss = nn.functional.mse_loss(model(inputs), targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        step += 1

        must_leave = any_rank_has_notice(device)
        if is_first_rank and (must_leave or step % save_every == 0 or step == steps):
            with job.saving() as folder:
                state = {name: part.state_dict() for name, part in parts.items()}
                torch.save(state | {"step": step}, folder / "state.pt")
            print(f"Saved step {step}, with a loss of {loss.item():.4f}", flush=True)
        if must_leave and step < steps:
            return
    if is_first_rank:
        job.done()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=20_000)
    parser.add_argument("--save-every", type=int, default=1000)
    options = parser.parse_args()
    has_gpus = torch.cuda.is_available()
    device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if has_gpus else "cpu")
    if has_gpus:
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if has_gpus else "gloo")
    train(options.steps, options.save_every, device)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
