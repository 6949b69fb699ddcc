"""Bringing a Slurm lab in: from sacctmgr and sinfo to a description that gpuportal/lab_file applies."""
