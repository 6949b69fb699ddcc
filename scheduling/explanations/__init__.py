"""Rule 10: why a job waits, started or stopped, in words."""
