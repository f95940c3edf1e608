"""Portable arithmetic, random streams and the device. docs/reference/portable.md has the method."""
