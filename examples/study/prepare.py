"""Makes points on a sine curve. Later steps find them in this step's checkpoint folder."""

import json
import math

import gpuportal_job as job

points = [[x / 50, math.sin(x / 50)] for x in range(-100, 100)]
(job.checkpoint_dir() / "points.json").write_text(json.dumps(points))
print(f"Prepared {len(points)} points.")
