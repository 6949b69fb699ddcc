"""What happened: use over time, and its plots."""
