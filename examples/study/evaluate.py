"""Tests each finished model on points that it has not seen."""

from pathlib import Path

import gpuportal_job as job
import torch
from torch import nn

inputs = torch.linspace(-1.99, 1.99, 77).unsqueeze(1)
model = nn.Sequential(nn.Linear(1, 16), nn.Tanh(), nn.Linear(16, 1))
for parent in job.parents("train"):
    saved = torch.load(Path(parent["checkpoint_dir"], "latest", "model.pt"), map_location="cpu")
    model.load_state_dict(saved["weights"])
    error = nn.functional.mse_loss(model(inputs), inputs.sin()).item()
    print(f"LR={parent['values']['LR']}: {saved['step']} steps, error {error:.3f}")
