"""Runs the planner against a model of a cluster. Needs no database."""
