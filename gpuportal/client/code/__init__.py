"""Recording the code that a job is submitted with. It runs as the submitter: the portal never runs git."""
