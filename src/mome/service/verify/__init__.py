"""This package verifies, signs and bundles a release, with what its study knows about it."""
