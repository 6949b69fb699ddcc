"""Reading what the cluster reports: its Nodes, its Pods, and so how each run stands."""
