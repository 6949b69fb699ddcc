"""Running the planner forward from a live pool, to say when its waiting jobs should start."""
