"""Reading and writing a workload's folder, and its runs.csv."""
