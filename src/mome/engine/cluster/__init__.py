"""The machine, its GPUs, and handing jobs to a scheduler."""
