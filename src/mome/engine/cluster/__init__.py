"""Describes the machine and its GPUs, and hands jobs to a cluster's scheduler."""
