"""Whether a threshold from some held-out people keeps its false-match rate on the others.

python benchmarks/threshold.py HELD.npz --people 25 --rate 0.01    # a file from `mome embed`
"""

import argparse
from pathlib import Path

import numpy as np

from mome.audit.arrays import read_arrays
from mome.audit.cosines import unit_vectors
from mome.audit.retrieval import Embedded
from mome.service.serve.threshold import find_threshold


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--people", type=int, required=True)
    parser.add_argument("--rate", type=float, required=True)
    parser.add_argument("--draws", type=int, default=200)
    options = parser.parse_args()

    arrays = read_arrays(options.file)
    everyone = Embedded(arrays.embedding, arrays.identity, arrays.camera, arrays.sha256)
    names, person = np.unique(arrays.identity, return_inverse=True)
    cosines = unit_vectors(arrays.embedding) @ unit_vectors(arrays.embedding).T
    strangers, rng, found = person[:, None] != person, np.random.default_rng(0), []
    for _ in range(options.draws):
        drawn = np.isin(person, rng.choice(len(names), options.people, replace=False))
        own = find_threshold(everyone.take(drawn), options.rate)
        pairs = strangers & ~drawn & ~drawn[:, None]
        rate = np.count_nonzero(pairs & (cosines >= own.threshold)) / np.count_nonzero(pairs)
        found.append((rate, own.upper_bound))
    rates, bounds = 100 * np.array(found).T
    low, median, high = np.percentile(rates, [5, 50, 95])
    print(
        f"On the other {len(names) - options.people} people: median {median:.2g}%, nine draws in "
        f"ten from {low:.2g}% to {high:.2g}%. The bound: median {np.median(bounds):.2g}%, and it "
        f"held in {np.mean(rates <= bounds):.0%} of {options.draws} draws."
    )


if __name__ == "__main__":
    main()
