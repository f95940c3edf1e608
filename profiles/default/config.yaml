# Snakemake reads this by itself. Jobs report their own progress, so leave out its list of reasons.
quiet: [host, reason]
