"""The version has its own module, so that it enters only the cache keys of jobs that use it."""

__version__ = "0.4.0"
