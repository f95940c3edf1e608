"""A sample holds a few batches of a study's images, for trying its model before a build."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from mome.certify.isolation import first_images
from mome.datasets.manifest import ImageRecord, with_role
from mome.datasets.pack import Pack, decoded
from mome.models.pretrained import write_pretrained
from mome.numerics.arithmetic import PORTABLE
from mome.numerics.runtime import Runtime
from mome.study.study import Study
from mome.train.run import Setup


@contextmanager
def sample_of(
    study: Study,
    roles: Sequence[ImageRecord],
    pretrained: Path | None = None,
    *,
    noise: bool = False,
) -> Iterator[tuple[Pack, Pack, Setup]]:
    """Yield small `retain` and `full` packs, and the training setup. Nothing is downloaded.

    With `noise`, the pixels are random, so the images need not exist.
    """
    settings, train = study.settings, study.settings.train
    size = settings.data.height, settings.data.width
    each = train.batch_size or train.batch_images
    retain, forget = (
        first_images(with_role(roles, role), train.fewest_identities, each)
        for role in ("retain", "forget")
    )
    if noise:
        shape = (len(retain) + len(forget), *size, 3)
        full = Pack(
            [*retain, *forget], np.random.default_rng(0).integers(256, size=shape, dtype="u1")
        )
    else:
        full = decoded(study.image_root, [*retain, *forget], size)
    device, precision = study.device, study.precision
    if study.remote:
        device, precision = "cpu", PORTABLE if settings.precision == PORTABLE else "fp32"
    runtime = Runtime(device, precision, settings.threads)
    with tempfile.TemporaryDirectory() as folder:
        weights = Path(folder) / "initial.safetensors" if pretrained else None
        if weights:
            write_pretrained(weights, settings.model, size, pretrained)
        yield full.subset(retain), full, Setup(settings.model, train, runtime, weights)
