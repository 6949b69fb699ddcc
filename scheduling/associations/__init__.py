"""Keeping Slurm's accounts and users in step with the portal's projects and members."""
