"""Dividing a dataset into the retain set, the forget set and the images used for testing."""
