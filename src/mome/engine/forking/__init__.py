"""Starts the jobs of a local build from one process that has already imported torch.

Importing torch takes over two seconds, which is more than many jobs need for their work. The
server in `server.py` imports it once and forks for each job, and `client.py` stands in for the job
in the engine's eyes. No module of mome or of the user is imported ahead, so each job still runs the
code that its cache key describes.
"""

ADDRESS = "MOME_FORK_SERVER"
"""This variable holds the path of the server's socket while a build runs."""
