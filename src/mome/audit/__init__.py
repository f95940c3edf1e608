"""Computes retrieval metrics, attacks and audits from arrays. Nothing here imports torch."""
