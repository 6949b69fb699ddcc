"""When a job should start, and what it would cost."""
