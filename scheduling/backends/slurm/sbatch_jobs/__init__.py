"""Jobs that people submit with plain sbatch, which the portal holds, plans and releases."""
