"""A lab's history, from the output of `sacct -P`: as past use, or as a workload to replay."""
