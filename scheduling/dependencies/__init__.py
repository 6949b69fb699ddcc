"""Jobs that wait for other jobs: for their parents, or for a place under their sweep's limit.

Such a job is *blocked*. It has a `wait_kind`, like any other job that the planner is not shown, and the
dispatcher does not read it. A change to a parent leaves a note for the child's pool (rechecks.py), and that
pool's dispatcher then decides under its own lock (review.py). So no dispatcher ever takes two pools' locks.
"""
