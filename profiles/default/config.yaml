# Snakemake reads this profile by itself.
# A dry run gives each job's real cause, so Snakemake's own reasons are left out.
quiet: [host, reason]
# These let the same command resume after a kill. Each job has its own lock, which dies with it.
rerun-incomplete: true
nolock: true
# The default scheduler needs a solver program, which often fails on Apple silicon.
scheduler: greedy
