"""What pages, the API and the planner read about a pool. Nothing here stores a change."""
