"""GPUs that are kept for a later time: promised starts, maintenance and replaced nodes (rules 8 and 9)."""
