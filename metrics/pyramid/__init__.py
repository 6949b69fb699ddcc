"""Where every GPU-hour went: availability, occupancy, impact and utilization. See docs/reports.md."""
