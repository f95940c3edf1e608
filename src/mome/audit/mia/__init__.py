"""Holds the membership inference attacks, and the statistics that score them."""
