"""Showing that Core is independent of the forgotten data."""
