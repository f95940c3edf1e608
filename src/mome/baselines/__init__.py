"""The baselines unlearn after training, starting from Original. Each has its own file."""
