"""Bookings: the nodes that are kept for each, the jobs that it takes, and what it means for all others."""
