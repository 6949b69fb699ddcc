"""Which nodes a job goes on."""
