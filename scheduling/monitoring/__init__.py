"""Noticing what is wrong, and telling on-call."""
