"""The graph, cache keys and the store, under Snakemake and DVC. It knows nothing of unlearning."""
