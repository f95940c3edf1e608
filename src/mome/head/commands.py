"""`mome head fit`, `remove` and `status`, as functions."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from mome.audit.arrays import read_arrays, read_column
from mome.base.errors import InputError, some
from mome.base.files import Json, PathLike
from mome.base.places import enclosing
from mome.base.progress import log
from mome.config.head import HeadSettings
from mome.config.params import load_settings
from mome.config.validation import validate
from mome.datasets.names import Known, normalise
from mome.deletion.ledger import Ledger
from mome.deletion.request import column_in, parse_request, warn_of_twins
from mome.head.linear import Entry, Head, listed
from mome.head.origin import learnt_rows
from mome.head.storage import editing, read_head, require_new, write_head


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
        digests=arrays.sha256,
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
    column: str | None = None,
    study: PathLike | None = None,
) -> Entry:
    """Remove all of these as one request, and save the head. If it fails, the head is as it was.

    The people removed enter the ledger of `study`: by default, the one that the head or we are in.
    """
    home = _study_of(Path(head), study)
    setting = load_settings(home / "params.yaml").split.column if home else None
    names, rows, paths = listed(identities), listed(rows), listed(paths)

    def commit() -> None:
        if before_commit:
            before_commit()
        if home:
            _enter(home, before, names, rows, paths)

    with editing(Path(head), commit) as opened:
        before = {key: values.copy() for key, values in opened.about.items()}
        for file in map(Path, listed(request or ())):
            known = Known(set(opened.about["identity"].tolist()))
            asked = parse_request(file, known, column=column or column_in(file, setting))
            warn_of_twins(asked, known)
            names += asked.names
        return opened.remove(names, rows, paths)


def _study_of(head: Path, named: PathLike | None) -> Path | None:
    """The study named, or around the head; or else the one that we are in, if it takes requests."""
    if named is not None and enclosing(Path(named)) is None:
        raise InputError(f"--study: {named} is not a study. Correct the path.")
    if found := enclosing(head if named is None else Path(named)):
        return found
    here = enclosing(Path.cwd())
    asked = here and (load_settings(here / "params.yaml").split.request or Ledger.of(here).people)
    return here if asked else None


def _enter(study: Path, about: Json, names: list[Any], rows: list[int], paths: list[str]) -> None:
    """Enter those named, and those whose every row was, so that no later Core learns them."""
    identity, named = about["identity"], {normalise(str(name)) for name in names}
    singly = np.isin(about["row"], rows) | np.isin(about["path"], paths)
    touched = set(identity[singly].tolist()) - named
    partly = touched.intersection(identity[~singly].tolist())
    if people := named | (touched - partly):
        digests = {name: about["sha256"][identity == name].tolist() for name in people}
        with Ledger.editing(study) as ledger:
            ledger.enter((name, filter(None, own), []) for name, own in digests.items())
        log.info(f"Entered {len(people)} people in the ledger of {study}.")
    if partly:
        log.warning(
            f"Only some rows of {some(sorted(partly))} are gone, and the ledger holds whole "
            "people. Take those photos out of data.root, or the next Core will train on them."
        )


def status(head: PathLike) -> Json:
    return read_head(head).status()
