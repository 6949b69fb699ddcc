"""Knowing what ran: the code at a job's submission, each run's comparison with it, and snapshots.

The submitter's client describes the code, and a run compares it as the job's owner, before its command. The
portal itself opens no project's folder, unpacks nothing and runs no git.
"""
