"""Forms only parse: the rules are in the services."""
