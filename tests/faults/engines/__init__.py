"""What runs the jobs on a stage. A new backend needs an Engine here, and its points in rigging.py."""
