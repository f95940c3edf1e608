"""This package defines the files of a release, and loads a release as a torch module."""
