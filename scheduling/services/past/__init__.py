"""Loading a past, real or simulated, so that reports have something to show."""
