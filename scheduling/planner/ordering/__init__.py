"""Whose turn it is, and who may start at all (rules 2, 3, 6 and 7)."""
