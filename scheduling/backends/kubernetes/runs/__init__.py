"""The objects that make up a run, and how they are started and stopped."""
