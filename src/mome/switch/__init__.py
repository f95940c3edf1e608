"""Defines the payload, and the switch that selects Core or Full."""
