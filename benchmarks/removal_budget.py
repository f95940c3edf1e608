"""Accuracy, and removals before a retrain, on an ImageNet ResNet-18's features of CIFAR-10.

python benchmarks/removal_budget.py FOLDER    # with train/CLASS/ and test/CLASS/
"""

import argparse
from pathlib import Path

import numpy as np
import timm
import torch

from mome.config.data import PerClass
from mome.config.head import HeadSettings
from mome.datasets.classes import read_class_folders, thinned
from mome.datasets.manifest import with_role
from mome.datasets.pack import decoded
from mome.head import Head
from mome.train.augment import Normalise

SIZE = (64, 64)
SETTINGS = [
    ("logistic", 1e-3, 0.2),
    ("logistic", 1e-3, 2.0),
    ("logistic", 1e-4, 0.2),
    ("ridge", 1e-3, 0.01),
]


@torch.no_grad()
def features_of(root: Path, per_class: int) -> list[tuple[np.ndarray, np.ndarray]]:
    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    normalise = Normalise(
        model.pretrained_cfg["mean"], model.pretrained_cfg["std"], torch.device("cpu")
    )
    images = thinned(read_class_folders(root), PerClass(train=per_class, test=per_class // 2))
    found = []
    for own in (with_role(images, "train"), with_role(images, "query")):
        batches = torch.from_numpy(decoded(root, own, SIZE).pixels).split(64)
        features = torch.cat([model(normalise(batch)) for batch in batches])
        found.append((features.numpy(), np.array([image.identity for image in own])))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("--per-class", type=int, default=1000)
    parser.add_argument("--most", type=int, default=1000, help="removals tried")
    given = parser.parse_args()
    (features, label), (test, truth) = features_of(given.root, given.per_class)

    def accuracy(head: Head) -> str:
        return f"{100 * (head.predict(test) == truth).mean():.1f}"

    def fit(rows: np.ndarray, **settings: object) -> Head:
        return Head.fit(features[rows], rows, label[rows], HeadSettings.model_validate(settings))

    print("| Loss | l2 | sigma | Without noise | With | Removals | After them | A retrain |")
    print("|---|---:|---:|---:|---:|---:|---:|---:|")
    everyone, order = np.arange(len(label)), np.random.default_rng(0).permutation(len(label))
    for loss, l2, sigma in SETTINGS:
        plain = accuracy(fit(everyone, loss=loss, l2=l2, sigma=1e-9, epsilon=1e9, seed=0))
        head = fit(everyone, loss=loss, l2=l2, sigma=sigma, seed=0)
        first = then = accuracy(head)
        fitted = 0
        while fitted < given.most and not head.remove(rows=[order[fitted]]).retrained:
            fitted, then = fitted + 1, accuracy(head)
        again = accuracy(fit(order[fitted:], loss=loss, l2=l2, sigma=sigma, seed=1))
        count = f"{fitted}{' or more' * (fitted == given.most)}"
        print(
            f"| {loss} | {l2:g} | {sigma:g} | {plain} | {first} | {count} | {then} | {again} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
