# Snakemake reads this by itself. A dry run gives each job's real cause, in place of its reasons.
quiet: [host, reason]
# So that the same command goes on after a kill. Each job has a lock of its own, which dies with it.
rerun-incomplete: true
nolock: true
