"""Runs a model over a study's images, and compares models' weights."""
