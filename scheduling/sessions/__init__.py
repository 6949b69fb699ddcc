"""Sessions: jobs that hold GPUs for their owner's shell or Jupyter. docs/guides/sessions.md is the guide."""
