"""Running a model over a study's images, and comparing models' weights."""
