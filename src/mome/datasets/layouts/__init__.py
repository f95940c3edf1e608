"""Detecting how a user has laid out their images, and stopping when that is ambiguous."""
