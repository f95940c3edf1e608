"""Re-identification networks and their files."""
