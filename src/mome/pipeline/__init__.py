"""Studies, their jobs, and what both engines share."""
