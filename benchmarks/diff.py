"""How often `mome diff` calls a change of seeds real, and whether it sees a Core cut short.

    python benchmarks/diff.py FOLDER [--changes 20]

It builds one small study again and again, and commits each build. The request is fixed and every
image is kept, so that the split's seed changes Core's seed and nothing else.
"""

import argparse
import itertools
import subprocess
import sys
from collections import Counter
from pathlib import Path

from mome.config.params import with_overrides
from mome.report.diff import diff

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from inprocess import build, make

STEPS = 120
SMALL = [
    "precision=fp32",
    "data.generated={train_identities: 48, test_identities: 30, images: 6, cameras: 2, version: 2}",
    "split={seeds: [0], request: request.csv, fraction: 0.5, keep: all, controls: 0}",
    "model.transreid={width: 16, depth: 2, heads: 1, patch: 8, stride: 8, parts: 0}",
    "train.batch_identities=4",
    *(f"{stage}.recipe.steps=60" for stage in ("teachers", "references", "original")),
    f"core.recipe.steps={STEPS}",
    "consolidate.recipe.steps=5",
    "violations.percents=[]",
    "attacks.draws=20",
    "relearning.steps=3",
    "audit={permutations: 199, redraws: 1, draws: 99}",
    "baselines={ga: {steps: 5, optimizer: adamw, lr: 1e-3}}",
]


def seeds(number: int) -> list[str]:
    """Every seed of the study, drawn anew."""
    fresh = itertools.count(100 * number)
    counts = {"split.seeds": 1, "teachers.seeds": 2, "references.seeds": 4, "shadows.seeds": 4}
    counts |= {"original.seed": 3, "baselines.ga.seed": 3}
    return [f"{key}={list(itertools.islice(fresh, count))}" for key, count in counts.items()]


def commit(study: Path, name: str, settings: list[str]) -> None:
    def git(*arguments: str) -> int:
        who = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"]
        return subprocess.run(["git", *who, *arguments], cwd=study, capture_output=True).returncode

    if git("rev-parse", "--verify", name):
        params = study / "params.yaml"
        params.write_text(with_overrides(params.read_text(), settings))
        build(study, skip=["figures", "report"])
        git("add", "params.yaml", "results/metrics.json"), git("commit", "-m", name)
        git("tag", name)


def real(study: Path, old: str, new: str, verdicts: Counter) -> bool:
    found = diff(study, old, new)
    verdicts.update(own.verdict for own in found.changes.values() if own.noise is not None)
    return bool(found.keys_with("better", "worse"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--changes", type=int, default=20)
    options = parser.parse_args()
    if not (study := options.folder.resolve()).exists():
        make(study, "quick", *SMALL)
        (study / "request.csv").write_text(
            "identity\n" + "".join(f"{n:04}\n" for n in range(1, 25))
        )
    names = [f"seeds-{number}" for number in range(options.changes + 1)]
    cut = names[::4]
    for number, name in enumerate(names):
        commit(study, name, [*seeds(number), f"core.recipe.steps={STEPS}"])
        if name in cut:
            commit(study, f"{name}-short", [f"core.recipe.steps={STEPS // 4}"])
    for title, pairs in (
        ("successive", list(itertools.pairwise(names))),
        ("all pairs", list(itertools.combinations(names, 2))),
    ):
        verdicts: Counter = Counter()
        count = sum(real(study, *pair, verdicts) for pair in pairs)
        print(f"Seeds alone, {title}: {count} of {len(pairs)} called real anywhere; {verdicts}")
    for name in cut:
        own = diff(study, name, f"{name}-short").changes["methods.core.map"]
        print(f"A quarter of the steps: {own.mean:+.1f} mAP, noise {own.noise:.1f}: {own.verdict}")


if __name__ == "__main__":
    main()
