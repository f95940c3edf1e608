"""A gallery is an `.npz` file of one model's embeddings of some photos."""

import json
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING
from zipfile import ZipFile

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from mome.audit.arrays import as_text, checked_arrays, load_arrays
from mome.base.drafts import drafting
from mome.base.errors import InputError, format_list
from mome.base.files import Json, canonical_json, real_path
from mome.base.formats import damaged_file_error
from mome.base.progress import warn
from mome.datasets.manifest import ImageRecord, plain_camera
from mome.service.ledger import Ledger

if TYPE_CHECKING:
    from mome.release.embedder import Embedder

COLUMNS = ("identity", "camera", "path", "sha256")
_THRESHOLD = ("threshold", "false_match_rate")


@dataclass(frozen=True)
class Gallery:
    """`arrays` holds every array in the file, so that an edit keeps those that a user added."""

    file: Path
    arrays: dict[str, NDArray]

    @classmethod
    def of(
        cls, file: Path, images: Sequence[ImageRecord], embedding: NDArray, model: "Embedder"
    ) -> "Gallery":
        images = [image._replace(camera=plain_camera(image.camera)) for image in images]
        columns = {name: np.array([getattr(i, name) for i in images], str) for name in COLUMNS}
        made_by = {
            "model": np.array(model.digest),
            "settings": np.array(canonical_json(model.settings)),
        }
        return cls(
            file, {"embedding": embedding.astype(np.float32, copy=False), **columns, **made_by}
        )

    @classmethod
    def read(cls, file: Path) -> "Gallery":
        arrays = load_arrays(file)
        checked_arrays(file, arrays, empty=True)
        for name in _THRESHOLD:
            value = arrays.get(name, np.array(0.0))
            if value.ndim or value.dtype.kind != "f" or not -1 <= value <= 1:
                raise InputError(
                    f"{file}: `{name}` must be one number, as `mome calibrate` writes it. Save "
                    "the file without that array.",
                    "bad-threshold",
                )
        gallery = cls(file, arrays)
        _ = gallery.settings  # refuse a damaged record now, before any command relies on the file
        return gallery

    def write(self, studies: Iterable[Path] = ()) -> None:
        """Replace the file whole, and keep its permissions. `studies` learn where the draft is."""
        with drafting(self.file, studies) as draft, ZipFile(draft, "w") as archive:
            with suppress(FileNotFoundError):
                shutil.copymode(self.file, draft)
            for name, array in self.arrays.items():  # `np.savez` cannot write one named `file`
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)

    def __len__(self) -> int:
        return len(self.embedding)

    @property
    def embedding(self) -> NDArray:
        return self.arrays["embedding"]

    @property
    def model(self) -> str | None:
        return str(self.arrays["model"]) if "model" in self.arrays else None

    @property
    def settings(self) -> Json:
        """These are the model's `settings`. A gallery from before version 0.4.0 has none."""
        with suppress(ValueError):
            if isinstance(settings := json.loads(str(self.arrays.get("settings", "{}"))), dict):
                return settings
        raise damaged_file_error(self.file, "its array `settings` is not what `mome embed` wrote")

    @property
    def threshold(self) -> float | None:
        return float(self.arrays["threshold"]) if "threshold" in self.arrays else None

    def column(self, name: str) -> NDArray[np.str_]:
        """Return a column as text. It is blank if the file does not have it."""
        return as_text(self.file, name, self.arrays.get(name, np.full(len(self), "")), len(self))

    def require_model(self, model: "Embedder") -> None:
        """Refuse the gallery unless this model, with these settings, would have made it."""
        digest, width, settings = model.digest, model.description.embedding_width, model.settings
        if self.model is None:
            cause = "does not say which model made it"
        elif self.model != digest:
            cause = f"was made by another model ({self.model[:12]}, not {digest[:12]})"
        elif changed := [key for key, value in self.settings.items() if settings.get(key) != value]:
            cause = f"was made with the same weights but other settings ({', '.join(changed)})"
        elif self.embedding.shape[1] != width:
            cause = f"has embeddings of {self.embedding.shape[1]} numbers, not this model's {width}"
        else:
            return
        raise InputError(
            f"{self.file} {cause}, and only one model's embeddings can be compared. Make it "
            "again, with `mome embed --replace`.",
            "other-model",
        )

    def forgotten(self, *ledgers: Ledger) -> NDArray[np.bool_]:
        """Mark the rows of a forgotten person, and those of a forgotten photo under any name."""

        def is_theirs(identity: str, path: str, sha256: str) -> bool:
            # Up to version 0.3.0, `alice/day1/0.png` could be filed under `day1`.
            folders = PurePosixPath(path).parts[:-1] if f"/{identity}/" in path else ()
            names = folders if identity in folders[-1:] else (identity,)
            return any(any(map(ledger.person, names)) or ledger.owner(sha256) for ledger in ledgers)

        columns = (self.column(name).tolist() for name in ("identity", "path", "sha256"))
        named, digests = (
            np.fromiter(map(is_theirs, *columns), bool, len(self)),
            self.column("sha256"),
        )
        return named | (np.isin(digests, digests[named]) & (digests != ""))

    def take(self, rows: NDArray[np.bool_]) -> "Gallery":
        return Gallery(self.file, self.arrays | {n: self.arrays[n][rows] for n in self._by_row})

    def with_threshold(self, threshold: float, false_match_rate: float) -> "Gallery":
        values = map(np.array, (threshold, false_match_rate))
        return Gallery(self.file, self.arrays | dict(zip(_THRESHOLD, values, strict=True)))

    def rows_of(self, images: Sequence[ImageRecord]) -> list[int]:
        """Return the row with each image's bytes and camera, or -1 if there is none."""
        if odd := sorted(self._by_row ^ {"embedding", *COLUMNS}):
            raise InputError(
                f"{self.file} has other arrays than `mome embed` writes (see {format_list(odd)}), "
                "so new rows would not fit. Write them to another file, and join the two yourself.",
                "extra-arrays",
            )
        keys = zip(self.column("sha256").tolist(), self.column("camera").tolist(), strict=True)
        # Without recorded settings, the rows may be from a model that embeds differently.
        rows = {key: row for row, key in enumerate(keys)} if self.settings else {}
        return [rows.get((image.sha256, plain_camera(image.camera)), -1) for image in images]

    def joined(self, new: "Gallery") -> "Gallery":
        """Add the rows of `new`. If both have a photo, it takes its name and path from `new`."""
        again = np.isin(self.column("sha256"), new.column("sha256"))
        before, after = self.take(again)._labels(), new._labels()
        if renamed := sorted({identity for _, identity in before - after}):
            warn(f"Photos of {format_list(renamed)} now have another identity.", "photos-renamed")
        old = self.take(~again)
        both = {name: np.concatenate([old.column(name), new.column(name)]) for name in COLUMNS}
        both["embedding"] = np.concatenate([old.embedding, new.embedding])
        if not len(old):
            both["settings"] = new.arrays["settings"]
        return Gallery(self.file, self.arrays | both)

    def _labels(self) -> set[tuple[str, str]]:
        columns = (self.column(name).tolist() for name in ("sha256", "identity"))
        return set(zip(*columns, strict=True))

    @property
    def _by_row(self) -> set[str]:
        return {name for name, array in self.arrays.items() if array.shape[:1] == (len(self),)}


@contextmanager
def locked(file: Path) -> Iterator[None]:
    """Lock a gallery from its reading to its writing, so that adding cannot undo a prune."""
    target = real_path(file)
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.with_name(f".{target.name}.lock")):
        yield


@contextmanager
def editing(file: Path) -> Iterator[Gallery]:
    """Yield an existing gallery, and hold its lock."""
    with locked(file) if file.is_file() else nullcontext():  # a wrong path makes no folder
        yield Gallery.read(file)
