"""Asking for, deciding and releasing bookings."""
