"""The rules, as a pure function: plan(snapshot) -> decisions. No Django, no clock, no I/O."""
