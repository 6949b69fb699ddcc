"""The changes of state that a description makes."""
