"""Reading runs' logs, and keeping secrets out of what is shown."""
