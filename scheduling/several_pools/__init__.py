"""Jobs that may run in any of several pools. docs/internals/architecture.md has the design."""
