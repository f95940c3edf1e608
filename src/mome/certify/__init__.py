"""This package shows that Core is independent of the forgotten data."""
