"""`gpuportal collect`: reads the GPUs of a node and posts samples. It loads nothing of Django."""
