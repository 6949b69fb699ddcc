"""Jobs with 0 GPUs: their terms, and a plan of their own that the GPU planner never sees."""
