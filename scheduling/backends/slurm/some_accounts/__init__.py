"""Governing some accounts of a partition, while Slurm schedules the jobs of the others."""
