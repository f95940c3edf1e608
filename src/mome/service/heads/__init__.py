"""This package fits and edits a linear head, with what its study knows about the features."""
