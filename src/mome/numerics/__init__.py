"""Devices, precision and random streams."""
