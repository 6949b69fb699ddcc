"""Where every GPU-hour went: availability, occupancy, impact and utilization. See docs/guides/reports.md."""
