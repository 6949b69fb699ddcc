"""The cycle's step that records outside work, the nodes' health and the jobs' demand."""
