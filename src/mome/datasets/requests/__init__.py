"""This package reads the files in which people list whom to forget."""
