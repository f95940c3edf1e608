"""`mome export` writes Core as one ONNX file, which describes the input that it needs."""

import json
import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from torch import Tensor, nn

from mome.base.errors import CheckFailed, InputError
from mome.base.files import Json, canonical_json
from mome.base.formats import Format
from mome.datasets.listing import image_files
from mome.models.network import join_features
from mome.release.embedder import Embedder
from mome.service.serve.loading import rules_for

EXPORT = Format("onnx", 1)
TOLERANCE = 1e-4

_OPSET = 18
_BATCH = 16
_MOST_PHOTOS = 64
_RESIZES = {
    "bicubic": "bicubic, as Pillow's Image.resize does it",
    "bilinear": "bilinear, as Pillow's Image.resize does it",
    "portable": "bicubic, which Pillow's Image.resize matches but for rounding",
}


class _Graph(nn.Module):
    def __init__(self, trunk: Any) -> None:
        super().__init__()
        self.trunk = trunk

    def forward(self, images: Tensor, cameras: Tensor | None = None) -> Tensor:
        if cameras is None:
            cameras = torch.full((images.shape[0],), -1)
        return join_features(self.trunk(images, cameras)[: len(self.trunk.widths)])


def _input_description(model: Embedder) -> Json:
    description = model.description
    return {
        "height": description.height,
        "width": description.width,
        "layout": "NCHW, float32",
        "decode": "apply the EXIF orientation, scale 16 bits to 8, and drop any alpha",
        "colour_order": "RGB",
        "resize": f"{_RESIZES[description.resize]}: antialiased, to 8 bits, without keeping "
        "the aspect ratio",
        "normalisation": "(pixel / 255 - mean) / std",
        "mean": list(description.model.mean),
        "std": list(description.model.std),
        "cameras": model.cameras,
        "camera": "the input `cameras`, int64: each image's place in that list, or -1. An image "
        'with no camera has the place of "", if that is listed'
        if model.cameras
        else "not used",
        "output": "`embedding`, not normalised; compare by cosine, with this digest's only",
    }


def export(model: Embedder, output: Path, images: Path | None = None) -> tuple[float, int]:
    """Write the file if onnxruntime agrees with torch on random pixels and some of `images`.

    Return the largest difference, and the number of photos that were compared.
    """
    if model.source and model.source.is_file():
        raise InputError(f"{model.source}: only a release's folder is exported.", "not-a-release")
    files = [images / path for path in image_files(images)] if images else []
    photos = files[:: 1 + len(files) // _MOST_PHOTOS]
    if output.suffix != ".onnx" or output.is_dir():
        raise InputError(f"{output}: name an output file that ends in .onnx.", "bad-suffix")
    (rules := rules_for(model, output)).refuse_withdrawn()
    description, seeded = model.description, torch.Generator().manual_seed(0)
    noise = torch.randn((3, 3, description.height, description.width), generator=seeded)
    graph = _trace(model, noise[:2])
    onnx.helper.set_model_props(
        graph,
        {
            "mome.format": json.dumps(EXPORT.stamp({})),
            "mome.digest": description.digest,
            "mome.settings": canonical_json(model.settings),
            "mome.input": json.dumps(_input_description(model)),
        },
    )
    content = graph.SerializeToString()
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    worst = max(_difference(model, session, batch) for batch in (noise[:1], noise))
    for start in range(0, len(photos), _BATCH):
        batch = model.preprocess(photos[start : start + _BATCH])
        worst = max(worst, _difference(model, session, batch))
    if not worst <= TOLERANCE:
        raise CheckFailed(
            f"onnxruntime differs from torch by {worst:.2g}, which is over {TOLERANCE:g}, so "
            "nothing was written.",
            "onnx-differs",
        )
    with rules.publishing("export", output) as draft:
        draft.write_bytes(content)
    return worst, len(photos)


def _trace(model: Embedder, images: Tensor) -> onnx.ModelProto:
    inputs = {"images": images} | ({"cameras": torch.tensor([0, -1])} if model.cameras else {})
    batch = torch.export.Dim("batch")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program: Any = torch.onnx.export(
                _Graph(model.core).eval(),
                tuple(inputs.values()),
                input_names=list(inputs),
                output_names=["embedding"],
                dynamic_shapes={name: {0: batch} for name in inputs},
                opset_version=_OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = " ".join(str(error.__cause__ or error).split())[:300]
        raise InputError(
            f"this backbone cannot be exported to ONNX ({cause}).", "onnx-failed"
        ) from None
    graph = program.model_proto
    # The exporter notes each node's source file, by its path on this machine.
    body = graph.graph
    for part in (body, *body.node, *body.value_info, *body.input, *body.output, *body.initializer):
        del part.metadata_props[:]
    # The exporter stamps its own IR version, which older runtimes refuse.
    graph.ir_version = onnx.helper.find_min_ir_version_for(graph.opset_import, ignore_unknown=True)
    return graph


@torch.no_grad()
def _difference(model: Embedder, session: Any, images: Tensor) -> float:
    feed, names = {"images": images.contiguous().numpy()}, None
    if cameras := model.cameras:
        feed["cameras"] = rows = np.arange(len(images)) % (len(cameras) + 1) - 1
        names = [cameras[row] if row >= 0 else "\0" for row in rows]
    difference = np.abs(session.run(None, feed)[0] - model(images, names).numpy()).max()
    return float(np.nan_to_num(difference, nan=np.inf))
