"""Which runs yield to a job, and which of them cost least (rules 2, 3 and 5)."""
