"""Portable arithmetic, random streams and the device. docs/portable.md has the method."""
