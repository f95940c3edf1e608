"""These functions are the commands `mome head fit`, `remove` and `status`."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from mome.audit.arrays import read_arrays, read_column
from mome.base.errors import InputError, format_list
from mome.base.files import Json, PathLike
from mome.base.places import enclosing_study
from mome.base.progress import log, warn
from mome.config.head import HeadSettings
from mome.config.params import load_settings
from mome.config.validation import validate
from mome.datasets.manifest import ImageRecord
from mome.datasets.names import Known, normalise
from mome.datasets.requests.reading import column_if_present, parse_request, warn_of_similar_names
from mome.head.linear import Head, RemovalRecord, as_list
from mome.head.storage import editing, read_head, require_new, write_head
from mome.service.heads.origin import learnt_rows
from mome.service.ledger import Ledger
from mome.service.photos import add_photos_to_ledger, match_photos
from mome.service.releases import has_built
from mome.service.rules import StudyRules, current_ledger, open_for_rules, study_holding
from mome.service.serve.gallery import Gallery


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
    checked = validate(HeadSettings, settings, "mome head fit")
    require_new(Path(output))
    arrays = read_arrays(Path(features))
    labels = read_column(arrays, label or "label", required=label is not None)
    learnt = learnt_rows(arrays, None if study is None else Path(study), public=public)
    places = (Path(study) if study else None, Path(output), arrays.file)
    home = _study_of(arrays.model, *places)
    if rules := StudyRules(arrays.model, home) if home else None:
        _refuse_forgotten(arrays.file, rules)
    head = Head.fit(
        arrays.embedding,
        arrays.identity,
        labels,
        checked,
        paths=arrays.path,
        learnt=learnt,
        model=arrays.model,
        digests=arrays.sha256,
    )
    if rules is None:
        write_head(Path(output), head)
    else:
        with rules.publishing("head", Path(output)) as draft:
            write_head(draft, head)
            _refuse_forgotten(arrays.file, rules)  # a request may have arrived during the fit
    if learnt is not None and learnt.any():
        warn(
            f"Core trained on {learnt.sum()} rows, which cannot be removed.", "core-trained-on-them"
        )
    if checked.seed is not None:
        warn("Seeded noise is no secret, so this head is for experiments only.", "seeded-noise")
    if (checked.sigma or 0) > 0.1 * checked.l2 * len(head.data):
        warn("sigma is above 0.1 x l2 x rows, so noise may drown the scores.", "large-noise")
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
) -> RemovalRecord:
    """Remove all of these as one request, and save the head. If that fails, nothing changes.

    The people removed are added to the ledger of `study`, which is by default the head's study.
    """
    if study is not None and enclosing_study(Path(study)) is None:
        raise InputError(f"--study: {study} is not a study. Correct the path.", "no-study")
    home = _study_of(read_head(head, wait=0).model, Path(study or head))
    if home is None and enclosing_study(Path.cwd()):
        warn("This head is another study's, so no ledger is told. See --study.", "no-ledger")
    if home:
        with suppress(InputError):  # it may name people whom only this head knows, so far
            current_ledger(open_for_rules(home))
    setting = load_settings(home / "params.yaml").split.column if home else None
    names, rows, paths = as_list(identities), as_list(rows), as_list(paths)
    photos: set[ImageRecord] = set()

    def commit() -> None:
        if before_commit:
            before_commit()
        if home:
            chosen = np.isin(before["row"], rows) | np.isin(before["path"], paths)
            photos.update(compress(_images(before), chosen))
            _record_in_ledger(home, before, names, photos)

    with editing(Path(head), commit) as opened:
        before = {key: values.copy() for key, values in opened.about.items()}
        for file in map(Path, as_list(request or ())):
            known = Known(set(opened.about["identity"].tolist()))
            asked = parse_request(
                file, known, column=column or column_if_present(file, setting), photos=True
            )
            warn_of_similar_names(asked, known)
            names += asked.names
            photos |= match_photos(asked, _images(before), None)
        return opened.remove(names, rows, [*paths, *(photo.path for photo in photos)])


def _study_of(model: str | None, *paths: Path | None) -> Path | None:
    """Return the study that holds one of the paths, or else this one if it built the model."""
    here = enclosing_study(Path.cwd())
    holders = (study_holding(path) for path in paths if path)
    return next(filter(None, holders), here if here and has_built(here, model) else None)


def _refuse_forgotten(features: Path, rules: StudyRules) -> None:
    """Rows are removed by their number in the file, so a fit cannot just leave some out."""
    if count := Gallery.read(features).forgotten(*rules.ledgers()).sum():
        raise InputError(
            f"{features} holds {count} rows of forgotten people. Remove them with `mome prune`.",
            "gallery-needs-pruning",
        )


def _images(about: Json) -> list[ImageRecord]:
    columns = (about[key].tolist() for key in ("path", "sha256", "identity"))
    return [
        ImageRecord(path, sha256, name, "") for path, sha256, name in zip(*columns, strict=True)
    ]


def _record_in_ledger(study: Path, about: Json, names: list[Any], photos: set[ImageRecord]) -> None:
    """Add the people and photos to the ledger, so that no later Core trains on them."""
    people = {normalise(str(name)) for name in names}
    digests = {name: about["sha256"][about["identity"] == name].tolist() for name in people}
    with Ledger.editing(study) as ledger:
        ledger.add_requests((name, filter(None, files), []) for name, files in digests.items())
        add_photos_to_ledger(ledger, photos, _images(about))
    if entered := [*sorted(people), *sorted(photo.path for photo in photos if photo.sha256)]:
        log.info(f"Entered in the ledger of {study}: {format_list(entered, 20)}.")
    if not all(photo.sha256 for photo in photos):
        warn(
            "These features have no `sha256`, so the ledger cannot recognise their photos. Name "
            "them in the study's request, under `path`, or the next Core will train on them.",
            "rows-not-recorded",
        )


def status(head: PathLike) -> Json:
    """Return a head's size, its budget and the history of its requests."""
    return read_head(head).status()
