"""Forms only parse. The rules are in the services."""
