# Snakemake reads this by itself. Jobs report their own progress, so leave out its list of reasons.
quiet: [host, reason]
# So that the same command goes on after a kill. Each job has a lock of its own, which dies with it.
rerun-incomplete: true
nolock: true
