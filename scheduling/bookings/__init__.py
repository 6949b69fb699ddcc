"""Bookings as the scheduler keeps them: their nodes, and the runs that enter and leave them."""
