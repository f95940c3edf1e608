"""RegDB (Nguyen et al., Sensors 2017): the same people in visible and in thermal light.

The queries are a trial's visible test images and the gallery its thermal ones; scoring also swaps
them. The modality takes the place of the camera.
"""

from pathlib import Path, PurePosixPath

from mome.base.errors import InputError, format_list
from mome.base.files import read_text
from mome.datasets.counts import PUBLISHED, compare_counts
from mome.datasets.manifest import MODALITIES, ImageRecord, identities_of, with_role
from mome.datasets.source import Source


def read(source: Source) -> list[ImageRecord]:
    root, trial = source.root, source.data.trial
    base = next((folder for folder in (root, root / "RegDB") if (folder / "idx").is_dir()), None)
    if base is None:
        raise InputError(
            f"data.root: there is no folder {root / 'idx'}. Set it to the folder that holds "
            "Visible, Thermal and idx, with the trial files."
        )
    prefix, (visible, thermal) = base.relative_to(root), MODALITIES
    parts = [
        ("train", visible, "train"),
        ("train", thermal, "train"),
        ("test", visible, "query"),
        ("test", thermal, "gallery"),
    ]
    images = [
        # The labels in the files restart from 0 in each half, so the folder is the identity.
        ImageRecord((prefix / path).as_posix(), "", path.parent.name, modality, role)
        for half, modality, role in parts
        for path in _read_trial(base / "idx" / f"{half}_{modality}_{trial}.txt", base)
    ]
    trained, tested = with_role(images, "train"), with_role(images, "query", "gallery")
    if both := sorted(set(identities_of(trained)) & set(identities_of(tested))):
        raise InputError(
            f"{base / 'idx'}: trial {trial} both trains and tests on {format_list(both)}. "
            "Restore the trial files."
        )
    compare_counts(images, PUBLISHED["regdb"])
    return images


def _read_trial(index: Path, base: Path) -> list[PurePosixPath]:
    if not index.is_file():
        message = f"there is no trial file {index}. Restore it, or change data.trial."
        raise InputError(message, "incomplete-dataset")
    paths = set()
    for line, text in enumerate(read_text(index).splitlines(), start=1):
        if not (words := text.strip().rsplit(None, 1)):
            continue
        path = PurePosixPath(words[0].replace("\\", "/"))
        inside = len(path.parts) > 1 and not path.is_absolute() and ".." not in path.parts
        if not (inside and words[-1].isdecimal()):
            raise InputError(
                f"{index}, line {line}: expected a path inside the dataset and a label, as in "
                "`Visible/285/male_back_v_05528_285.bmp 0`. Restore the file.",
                "bad-row",
            )
        paths.add(path)
    if not paths:
        raise InputError(f"{index} lists no image. Restore it.")
    if missing := sorted(str(path) for path in paths if not (base / path).is_file()):
        raise InputError(
            f"{index} lists {len(missing)} images that are missing: {format_list(missing)}. "
            f"Unpack the whole dataset in {base}.",
            "incomplete-dataset",
        )
    return sorted(paths)
