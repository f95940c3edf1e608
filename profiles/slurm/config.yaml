# snakemake --workflow-profile profiles/slurm results/tables/
# It needs mome's `slurm` extra. The figures suit the paper's presets; `mome check --time` on a node
# gives yours. docs/researcher/cluster.md explains the rest.

executor: slurm
config: [cluster=True] # This tells the Snakefile that jobs run on other hardware.
jobs: 50
local-cores: 2 # The stages that do not use torch run on the login node.
slurm-requeue: true # A job that is pre-empted or loses its node resumes from its checkpoint.
retries: 5 # So does a job that was cancelled or ran out of time.
keep-going: true
latency-wait: 60
rerun-incomplete: true
nolock: true
scheduler: greedy # The default needs a solver program, which does not run on every machine.
quiet: [host, reason]

default-resources:
  # Unless precision is portable, name ONE kind of node, processor and GPU both.
  # slurm_partition: gpu
  # constraint: a100
  mem_mb: 32000
  runtime: 240 # minutes
  # A job gets SIGTERM two minutes before its time limit, so that it can save a checkpoint.
  slurm_extra: "'--signal=TERM@120'"

# Each stage that computes with torch asks for one GPU, unless `device` is cpu or you set `gres`.
set-resources:
  prepare: {mem_mb: 4000, runtime: 120}
  original: {runtime: 1440}
  core: {runtime: 1440}
  shadows: {runtime: 1440}
  violations: {runtime: 1440}
  recipe: {runtime: 1440}
  redrawn: {runtime: 1440}
  cotrain: {runtime: 2880}
  ablation: {runtime: 2880}
  protocol_cotrain: {runtime: 2880}
  post_hoc: {runtime: 720}
  consolidate: {runtime: 720}
  baselines: {runtime: 720}
  references_matched: {runtime: 720}
  isolation: {runtime: 60}
