"""Each change to a job, a node or a pool is one function here, with its permission check and audit record."""
