"""`mome head fit`, `remove` and `status`, as functions."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from mome.audit.arrays import read_arrays, read_column
from mome.config.head import HeadSettings
from mome.config.params import validate
from mome.data.names import Known
from mome.data.request import parse_request, warn_of_twins
from mome.files import Json, PathLike
from mome.head.linear import Entry, Head, listed
from mome.head.origin import learnt_rows
from mome.head.storage import editing, read_head, require_new, write_head
from mome.progress import log


def fit(
    features: PathLike,
    output: PathLike,
    *,
    public: bool = False,
    study: PathLike | None = None,
    label: str | None = None,
    **settings: Any,
) -> Head:
    """Fit on an `.npz` file, and write the head. `settings` are those of `HeadSettings`.

    `label` names the array of classes: by default `label` if there is one, or else `identity`.
    """
    own = validate(HeadSettings, settings, "mome head fit")
    require_new(Path(output))
    arrays = read_arrays(Path(features))
    labels = read_column(arrays, label or "label", required=label is not None)
    learnt = learnt_rows(arrays, None if study is None else Path(study), public=public)
    head = Head.fit(
        arrays.embedding,
        arrays.identity,
        labels,
        own,
        paths=arrays.path,
        learnt=learnt,
        model=arrays.model,
    )
    write_head(Path(output), head)
    if learnt is not None and learnt.any():
        log.warning(
            f"Core trained on the people in {learnt.sum()} rows, who cannot be removed here."
        )
    if own.seed is not None:
        log.warning("With a seed the noise is no secret, so this head is for experiments only.")
    if (own.sigma or 0) > 0.1 * own.l2 * len(head.data):
        log.warning(
            "sigma is above 0.1 x l2 x rows, so the noise may drown the scores. Check the accuracy."
        )
    return head


def remove(
    head: PathLike,
    *,
    request: PathLike | Iterable[PathLike] = (),
    identities: Iterable[Any] = (),
    rows: Iterable[int] = (),
    paths: Iterable[str] = (),
    before_commit: Callable[[], object] | None = None,
) -> Entry:
    """Remove all of these as one request, and save the head. If it fails, the head is as it was."""
    names = listed(identities)
    with editing(Path(head), before_commit) as opened:
        for file in map(Path, listed(request or ())):
            known = Known(set(opened.about["identity"].tolist()))
            warn_of_twins(asked := parse_request(file, known), known)
            names += asked.names
        return opened.remove(names, rows, paths)


def status(head: PathLike) -> Json:
    return read_head(head).status()
