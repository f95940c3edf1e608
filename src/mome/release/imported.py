"""Imports a TransReID checkpoint as a release, or as a study's Original."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from mome.base.errors import InputError, format_list
from mome.base.formats import Format
from mome.config.data import Data
from mome.config.model import Model, TransReID
from mome.datasets.manifest import ImageRecord, cameras_of, identities_of, list_digest
from mome.models.network import Network
from mome.models.transreid_import import read_transreid
from mome.models.weights import load_into, save_network, write_tensors
from mome.release.folder import Description, Release, write_model

HEADS_FILE = "heads.safetensors"
HEADS = Format("heads", 1)


def import_release(
    checkpoint: Path, model: Model, data: Data, folder: Path, *, heads_given: bool
) -> Description:
    """Write the release with its classifiers beside it, so that a study can use it as Original."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists. Name a new or empty folder.")
    network = read_transreid(checkpoint, model, data, heads_given=heads_given)
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=f".{folder.name}.") as temporary:
        draft = Path(temporary) / "release"
        why = "it was imported, and may know anyone"
        description = write_model(draft, network, [], why, resize="bilinear")
        header = {"release": description.digest, "rows": len(network.spec.identities)}
        write_tensors(draft / HEADS_FILE, network.heads.state_dict(), HEADS.metadata(header))
        draft.rename(folder)
    return description


def imported_original(
    source: Path, model: Model, data: Data, full: Sequence[ImageRecord]
) -> Network:
    """Load a checkpoint or an imported release, and name its classes after `full`'s identities."""
    if source.is_dir():
        network = _from_release(source)
    else:  # The default number of heads may just have been left in place.
        changed = model.transreid.heads != TransReID().heads
        network = read_transreid(source, model, data, heads_given=changed)
    spec, where = network.spec, f"original.checkpoint: {source}"
    in_file, in_study = (
        {"backbone": m.backbone, "height": size[0], "width": size[1]}
        | m.transreid.model_dump(exclude={"drop_path", "attention"})
        for m, size in ((spec.model, (spec.height, spec.width)), (model, (data.height, data.width)))
    )
    for key in (key for key in in_study if in_study[key] != in_file[key]):
        raise InputError(
            f"{where} has {key} {in_file[key]}, but the study has {in_study[key]}. Full is built "
            "on Core from their difference, so give the study the same.",
            "original-mismatch",
        )
    names = identities_of(full)
    if len(names) != len(spec.identities):
        raise InputError(
            f"{where}: classifier.weight has {len(spec.identities)} rows, but the study trains on "
            f"{len(names)} identities. Use the dataset that it was trained on, whole.",
            "original-mismatch",
        )
    if spec.cameras and not set(spec.cameras) & set(cameras_of(full)):
        raise InputError(
            f"{where} knows the cameras {format_list(spec.cameras, 3)}, and the study has "
            f"{format_list(cameras_of(full), 3)}. Set data.viewpoints as it was in training."
        )
    # That repository orders its classes by the identities' values as integers.
    ascending = sorted(names, key=lambda name: (len(name.lstrip("0")), name.lstrip("0")))
    network.spec = spec.model_copy(update={"identities": ascending})
    return network


def write_original(
    path: Path, source: Path, model: Model, data: Data, full: Sequence[ImageRecord]
) -> None:
    training = {"steps": 0, "skipped": 0, "curve": [], "imported": True}
    network = imported_original(source, model, data, full)
    save_network(path, network, {"data": [list_digest(full)], "training": training})


def _from_release(folder: Path) -> Network:
    release, heads = Release.open(folder), folder / HEADS_FILE
    if not heads.is_file() or HEADS.read_header(heads)["release"] != release.description.digest:
        raise InputError(
            f"original.checkpoint: {folder} has no {HEADS_FILE} of its own, and the attacks read "
            "the classifier. Name a folder from `mome import`, or the checkpoint itself."
        )
    classes = [str(row) for row in range(HEADS.read_header(heads)["rows"])]
    spec = release.description.spec.model_copy(update={"identities": classes})
    network = Network(spec, release.trunk())
    load_into(network.heads, heads)
    return network.eval()
