"""Turns the frame of measurements into tables, figures, `metrics.json`, a page and a diff."""
