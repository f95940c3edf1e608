"""Apart from `mome/__init__.py`, so that a new version enters only the keys of jobs that use it."""

__version__ = "0.3.0"
