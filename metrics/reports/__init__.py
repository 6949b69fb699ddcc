"""The pyramid as pages, plots, CSV files, API routes and Prometheus metrics."""
