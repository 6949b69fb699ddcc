"""Who runs now: jobs, runs, nodes, the dispatcher, backends and the simulator."""
