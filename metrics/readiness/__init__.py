"""What governing a Slurm partition would change: whom it would refuse, and how the last weeks would go."""
