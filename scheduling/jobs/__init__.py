"""A job's life: its changes of state, how long it is protected, how its runs end, and what it waits for."""
