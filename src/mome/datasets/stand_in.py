"""Makes up a list of images with a published dataset's sizes, to plan a study without its data."""

from mome.base.files import digest_text
from mome.config.data import CLASS_FORMATS, Data
from mome.datasets.classes import thinned
from mome.datasets.counts import PUBLISHED
from mome.datasets.manifest import MODALITIES, ImageRecord

_CAMERAS = {"market": 6, "veri": 20, "msmt17": 15}


def stand_in_manifest(data: Data) -> list[ImageRecord]:
    """Deal each role's images evenly among its identities, and then among the cameras."""
    images, has_classes = [], data.format in CLASS_FORMATS
    for role, (size, identities) in PUBLISHED[data.format].sizes.items():
        cameras = [str(number) for number in range(_CAMERAS.get(data.format, 0))] or [""]
        if data.format == "regdb":
            cameras = {"query": [MODALITIES[0]], "gallery": [MODALITIES[1]]}.get(
                role, [*MODALITIES]
            )
        group = "" if has_classes or role == "train" else "test "
        for number in range(size):
            shot, person = divmod(number, identities)
            path, camera = f"{role}/{number}", cameras[shot % len(cameras)]
            images.append(ImageRecord(path, digest_text(path), f"{group}{person}", camera, role))
    return thinned(images, data.per_class) if has_classes else images
