"""Typed settings, and the reading and editing of `params.yaml`."""
