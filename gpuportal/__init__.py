"""GPU Portal. Importing this package loads nothing, so that small tools can start quickly."""

__version__ = "0.1.0"
