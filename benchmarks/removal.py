"""One certified removal, against scikit-learn's L-BFGS retraining on the same rows.

python benchmarks/removal.py [--rows 50000] [--width 512] [--classes 2 10]
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

import mome.head
from mome.config.head import HeadSettings
from mome.head import Head
from mome.head.storage import write_head

L2 = 1e-4


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def correlated(rows: int, width: int, classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Like a backbone's: non-negative, with variances that fall as 1 / rank before the ReLU."""
    rng = np.random.default_rng(0)
    label = rng.integers(classes, size=rows)
    latent = (
        rng.standard_normal((rows, width)) + 0.15 * rng.standard_normal((classes, width))[label]
    )
    mixing = rng.standard_normal((width, width)) / np.sqrt(np.arange(1, width + 1))[:, None]
    return np.maximum(latent @ mixing, 0), label


def compare(rows: int, width: int, classes: int) -> str:
    features, label = correlated(rows, width, classes)
    head = Head.fit(features, np.arange(rows), label, HeadSettings(l2=L2, sigma=1, seed=0))
    first, second = (seconds(lambda row=row: head.remove(rows=[row])) for row in (100, 101))
    ours = statistics.median(seconds(lambda row=row: head.remove(rows=[row])) for row in range(15))
    if head.status()["retrains"]:
        raise SystemExit("a removal retrained the head, so this would not time a Newton step")

    def retrain() -> None:
        """Two classes need only one fit, where the head has a column for each."""
        for column in range(classes) if classes > 2 else [1]:
            model = LogisticRegression(
                C=1 / (L2 * len(head.data)), fit_intercept=False, tol=1e-8, max_iter=10_000
            )
            model.fit(head.data.features, head.data.columns == column)

    theirs = seconds(retrain)
    with tempfile.TemporaryDirectory() as folder:
        write_head(Path(folder, "head"), head)
        stored = seconds(
            lambda: write_head(Path(folder, "again"), mome.head.load(Path(folder, "head")))
        )
    cells = [
        f"{1000 * ours:.0f} ms",
        f"{theirs:.1f} s",
        f"{theirs / ours:.0f}",
        f"{first:.1f} s, {second:.1f} s",
        f"{stored:.1f} s",
    ]
    return f"| {classes} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000)
    parser.add_argument("--width", type=int, default=512)
    parser.add_argument("--classes", type=int, nargs="+", default=[2, 10])
    given = parser.parse_args()
    print("| Classes | One removal | L-BFGS | Ratio | The first two | Disk |")
    print("|---:|---:|---:|---:|---:|---:|")
    for classes in given.classes:
        print(compare(given.rows, given.width, classes), flush=True)


if __name__ == "__main__":
    main()
