"""Runs one split's sweeps, repeats and experiments in turn, for DVC.

Each of them is a job of another script, with a setting, a seed or the data changed.
`mome.study.variants` lists them. Snakemake runs those jobs directly, and does not use this script.
"""

from mome.study.job import run

if __name__ == "__main__":
    run(None)
