"""A made-up lab, for trying the portal."""
