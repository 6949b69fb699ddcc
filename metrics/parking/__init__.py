"""Parked jobs, underused jobs and stray processes: finding them, warning, and exemptions."""
