"""The training loop and the procedures built on it."""
