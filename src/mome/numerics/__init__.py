"""Portable arithmetic (see docs/reference/portable.md), random streams and the device."""
