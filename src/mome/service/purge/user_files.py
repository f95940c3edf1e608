"""Checking what users have made from a study: exports, embeddings and heads."""

import zipfile
import zlib
from collections.abc import Collection
from pathlib import Path

import numpy as np

from mome.head.storage import read_state
from mome.service.purge.subjects import Subjects


def is_export_of(file: Path, releases: Collection[str]) -> bool:
    """Return whether an ONNX file names one of these releases, which it does in plain text."""
    content = file.read_bytes() if releases else b""
    return any(digest.encode() in content for digest in releases)


def embeddings_problem(file: Path, subjects: Subjects, releases: Collection[str]) -> str | None:
    """Return why an `.npz` file cannot stay as it is, and what to do about it."""
    try:
        with np.load(file, allow_pickle=False) as arrays:
            names, digests, model = (
                set(np.ravel(arrays[key]).astype(str).tolist()) if key in arrays.files else set()
                for key in ("identity", "sha256", "model")
            )
    except (EOFError, OSError, TypeError, ValueError, zipfile.BadZipFile, zlib.error):
        return None
    withdrawn = model.intersection(releases)
    remedy = "replace it with `mome embed --omit-forgotten`" if withdrawn else "run `mome prune`"
    if any(map(subjects.has_identity, names)) or any(map(subjects.has_digest, digests)):
        return f"holds embeddings of someone who has asked; {remedy}"
    return f"holds embeddings from a withdrawn release; {remedy}" if withdrawn else None


def holds_embeddings_of(path: Path, subjects: Subjects) -> bool:
    """Return whether an `.npz` file, or a head's folder, has rows of these people."""
    if path.is_dir():
        return any(head_problem(file, subjects, ()) for file in path.glob("private/*.safetensors"))
    return path.suffix == ".npz" and bool(embeddings_problem(path, subjects, ()))


def head_problem(state: Path, subjects: Subjects, releases: Collection[str]) -> str | None:
    head = read_state(state)
    if head.model in releases:
        return "is a head on a withdrawn release; delete it, and fit a new one"
    names, digests = (set(head.about[key].tolist()) for key in ("identity", "sha256"))
    if any(map(subjects.has_identity, names)) or any(map(subjects.has_digest, digests - {""})):
        return "is a head with rows of someone who has asked; run `mome head remove`"
    return None
