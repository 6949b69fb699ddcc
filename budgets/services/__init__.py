"""Each change to a budget is one function here, with its permission check and its audit record."""
