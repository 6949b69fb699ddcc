"""What pages, the API and the planner read about budgets. Nothing here stores a change."""
