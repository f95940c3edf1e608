"""What a request costs when the study goes on from a certified release, and what it loses in mAP.

    python benchmarks/chain.py STUDY FOLDER [ROW...]

A first release trains on half of the study's training people. The rest join, and five of those
ask. Every run is Core's recipe without teachers, on all of each person's images; only the start,
the steps and the rate differ. FOLDER keeps each finished row, so a second call goes on from there.
"""

import argparse
import json
import time
from pathlib import Path

from mome.base.files import Json, write_json
from mome.base.progress import log_to_terminal
from mome.certify.write_release import write_release
from mome.datasets.manifest import ImageRecord, describe_counts, identities_of, shuffled, with_role
from mome.datasets.pack import Pack, pack_files
from mome.measure.retrieval import measure_retrieval
from mome.models.pretrained import write_pretrained
from mome.numerics.arithmetic import arithmetic
from mome.numerics.runtime import Runtime
from mome.study.study import Study
from mome.train.run import Setup, plain_run

ASKING, SEED = 5, 42
ROWS = {  # whom it trains on, its start in FOLDER, its steps, and its share of Core's rate
    "first": ("founders", None, 1400, 1),
    "afresh": ("staying", None, 1400, 1),
    "chain-175": ("staying", "first/release", 175, 1 / 8),
    "chain-350": ("staying", "first/release", 350, 1 / 8),
    "chain-700": ("staying", "first/release", 700, 1 / 8),
    "full-rate-350": ("staying", "first/release", 350, 1),
    "joined-350": ("everyone", "first/release", 350, 1 / 8),
    "random-rows-350": ("staying", "first/release/core.safetensors", 350, 1 / 8),
    "afresh-350": ("staying", None, 350, 1),
}


def people_of(train: list[ImageRecord]) -> dict[str, set[str]]:
    names = shuffled(identities_of(train), SEED, "join")
    return {
        "founders": set(names[: len(names) // 2]),
        "everyone": set(names),
        "staying": set(names[:-ASKING]),
    }


def measured(study: Study, pack: Pack, folder: Path, row: str) -> Json:
    own, (who, start, steps, rate) = study.settings, ROWS[row]
    train, test = with_role(study.manifest, "train"), with_role(study.manifest, "query", "gallery")
    people = people_of(train)[who]
    retain = pack.subset([image for image in train if image.identity in people])
    weights, core = folder / row / "start.safetensors", folder / row / "core.safetensors"
    local = folder / start if start else study.local_pretrained
    write_pretrained(weights, own.model, pack.size, local)
    setup = Setup(own.model, own.train, Runtime(study.device, study.precision), weights)
    schedule = {"steps": steps, "epochs": None, "lr": rate * own.core.recipe.lr}
    recipe = own.core.recipe.model_copy(update=schedule)
    began = time.process_time()
    run = plain_run(retain, setup, recipe, SEED).train()
    seconds = time.process_time() - began
    run.save(core)
    write_release(folder / row / "release", core, [], retain)
    found = measure_retrieval(run.network, pack, test, setup.runtime)["retrieval"]
    return {**describe_counts(retain.images), "steps": steps, "cpu_seconds": seconds, **found}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("rows", nargs="*", help=f"by default, {', '.join(ROWS)}")
    given = parser.parse_args()
    log_to_terminal()
    study, images = Study(given.study), given.folder / "images.pack"
    if not images.exists():
        size = study.settings.data.height, study.settings.data.width
        with arithmetic(study.precision):
            pack_files(images, study.image_root, study.manifest, size)
    for row in given.rows or ROWS:
        if not (file := given.folder / f"{row}.json").exists():
            write_json(file, measured(study, Pack.open(images), given.folder, row))
        print(row, json.loads(file.read_text()), flush=True)


if __name__ == "__main__":
    main()
