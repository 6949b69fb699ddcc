"""Scripts that `run_inside` runs on one source tree. What they import is that tree's, `tests` included."""
