"""How a run ended, and what that means for its job."""
