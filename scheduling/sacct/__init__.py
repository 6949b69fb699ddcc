"""A lab's history, from the output of `sacct`: as past use, or as a workload to replay."""
