"""Jobs that people submit to an engine directly, as with plain `sbatch`."""
