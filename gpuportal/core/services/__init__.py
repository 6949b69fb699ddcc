"""People, their tokens and passwords, and what they are told."""
