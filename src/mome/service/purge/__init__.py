"""Finding what still depends on the forgotten data, and removing it."""
