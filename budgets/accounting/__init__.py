"""The arithmetic of budgets: weights over time, what fits in a parent, and who pays for each second."""
