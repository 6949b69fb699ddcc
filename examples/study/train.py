"""Fits a small network to the points. It saves on its notice, and resumes from its last save."""

import json
import os
import sys
import time
from pathlib import Path

import gpuportal_job as job
import torch
from torch import nn

STEPS = 180

job.catch_signal()
torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
points = json.loads(Path(os.environ["GPUPORTAL_PARENTS_OF_PREPARE"], "points.json").read_text())
inputs, targets = torch.tensor(points, device=device).split(1, dim=1)
model = nn.Sequential(nn.Linear(1, 16), nn.Tanh(), nn.Linear(16, 1)).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=float(sys.argv[1]))

step = 0
if folder := job.latest():
    saved = torch.load(folder / "model.pt", map_location=device)
    model.load_state_dict(saved["weights"])
    step = saved["step"]
print(f"Run {job.run_number()} begins at step {step}.", flush=True)

while step < STEPS:
    loss = nn.functional.mse_loss(model(inputs), targets)
    if not loss.isfinite():
        sys.exit(f"It diverged at step {step}.")
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    step += 1
    time.sleep(1)  # a real step takes a while

    must_leave = job.notice_has_come() and step < STEPS
    if must_leave or step % 30 == 1 or step == STEPS:
        with job.saving() as folder:
            torch.save({"weights": model.state_dict(), "step": step}, folder / "model.pt")
    if must_leave:
        print(f"Saved step {step}, and left.")
        sys.exit(143)

job.report(loss=loss.item())
job.done()
