"""This module writes a release, with a certificate if its training qualifies for one."""

from collections.abc import Sequence
from pathlib import Path

import mome
from mome.base.errors import InputError
from mome.base.files import Json
from mome.base.progress import warn
from mome.certify.certificate import Certificate
from mome.certify.finite import require_finite_model
from mome.datasets.manifest import describe_counts
from mome.datasets.pack import Pack
from mome.models.weights import MODEL, digest_tensors, load_network, read_tensors
from mome.numerics.arithmetic import PORTABLE
from mome.release.folder import CERTIFICATE, write_model


def write_release(
    folder: Path, core: Path, teachers: Sequence[Path], retain: Pack, ablations: Sequence[str] = ()
) -> None:
    """Write the release. Its certificate repeats what each model recorded while it trained."""
    header = MODEL.read_header(core)
    training = header["training"]
    refusal = _why_uncertified(header, retain, ablations)
    resize = PORTABLE if training["runtime"]["precision"] == PORTABLE else None
    require_finite_model(network := load_network(core), retain)
    description = write_model(folder, network, header["data"], refusal, resize=resize)
    if refusal:
        warn(f"This release gets no certificate: {refusal}.", "no-certificate")
        return
    taught_by = [_run_record(path) for path in teachers] if training["teachers"] else []
    if [teacher["digest"] for teacher in taught_by] != training["teachers"]:
        raise InputError(
            f"{core} was taught by other teachers than these. Build it again.", "other-teachers"
        )
    content = {
        "package": mome.__version__,
        "retained": {
            "csv": retain.digest,
            "pixels": training["pack"]["pixels"],
            **describe_counts(retain.images),
        },
        "start": training["start"],
        "settings": {
            **{key: header["blueprint"][key] for key in ("height", "width", "model")},
            "train": training["train"],
        },
        "teachers": taught_by,
        "core": _run_record(core),
        "released": {"digest": description.digest, "sha256": description.sha256},
        **({"chain": training["chain"]} if "chain" in training else {}),
    }
    Certificate.model_validate(content).write(folder / CERTIFICATE)


def _why_uncertified(header: Json, retain: Pack, ablations: Sequence[str]) -> str | None:
    if header["training"]["start"]["origin"] == "mome":
        return "it starts from weights that mome trained or imported, which may know anyone"
    if ablations:
        return f"the study has {' and '.join(ablations)} on"
    earlier = (segment["retained"]["csv"] for segment in header["training"].get("chain", []))
    if header["data"] != sorted({retain.digest, *earlier}):
        return "it or a teacher trained on other images than those in retain.csv"
    return None


def _run_record(path: Path) -> Json:
    training = MODEL.read_header(path)["training"]
    keys = ("seed", "recipe", "distill", "objective", "runtime", "environment")
    return {
        **{key: training[key] for key in keys if key in training},
        "milestones": [{"step": step, "digest": digest} for step, digest in training["milestones"]],
        "digest": digest_tensors(read_tensors(path)),
    }
