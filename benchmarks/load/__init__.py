"""The portal under load, at a lab of 150 people, 2,000 GPUs and 100,000 past runs, and at ten times that."""
