"""Running the portal: starting and restarting its parts, its data folder, its broker, and `doctor`."""
