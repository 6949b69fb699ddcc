"""Prices, funding codes and monthly statements. Amounts are never floats."""
