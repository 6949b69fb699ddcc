"""One pass each, as data: a pool, and what the planner must make of it."""
