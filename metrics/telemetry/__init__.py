"""GPU samples in the portal: receiving them, tying them to runs, and reading them back."""
