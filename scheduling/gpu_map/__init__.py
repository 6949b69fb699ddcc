"""The map of who holds which GPU, now or at a past moment. Everything here only reads."""
