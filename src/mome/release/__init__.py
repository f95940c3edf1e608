"""What ships: its files, and running it."""
