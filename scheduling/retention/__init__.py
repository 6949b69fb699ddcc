"""What ended jobs leave behind, and for how long: their logs, checkpoints and variables."""
