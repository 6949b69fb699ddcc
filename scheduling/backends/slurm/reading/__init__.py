"""Reading what Slurm reports: its queue, its history, its nodes and its reservations."""
