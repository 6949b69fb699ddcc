"""Pages that draw on every app."""
