"""Planning the next period for a whole subtree as one table."""
