"""Defines the networks, loads their initial weights, and reads and writes model files."""
