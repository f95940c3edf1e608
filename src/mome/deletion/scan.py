"""From `data.root` to a manifest whose every image has been digested and shown to decode."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from mome.base.digest_cache import DigestCache
from mome.base.errors import InputError, Problems, is_passing
from mome.base.files import digest_file, regular
from mome.base.progress import Progress
from mome.config.data import Data
from mome.datasets.decode import open_image
from mome.datasets.manifest import Image
from mome.datasets.readers import read_dataset
from mome.deletion.ledger import Ledger


@dataclass
class Survey:
    images: list[Image] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    identities: set[str] = field(default_factory=set)  # those with unreadable images too
    purged: list[Image] = field(default_factory=list)  # still on disk, and left out
    links: list[Image] = field(default_factory=list)  # to another identity's photos, and left out


def scan(root: Path, data: Data, cache: DigestCache, study: Path = Path()) -> list[Image]:
    """List the images under `root`. Only files that changed since the last scan are opened."""
    found = survey(root, data, cache, study)
    if found.problems:
        raise Problems(found.problems)
    return found.images


def survey(
    root: Path, data: Data, cache: DigestCache, study: Path, ledger: Ledger | None = None
) -> Survey:
    """As `scan`, but it goes on past a problem. It never decodes a purged person's file."""
    found = Survey()
    listed = read_dataset(root, data, cache, study, found.problems, found.links)
    progress = Progress("reading images", len(listed))
    for done, image in enumerate(listed, start=1):
        file, person = root / image.path, ledger and ledger.person(image.identity)
        if person and person.purged:
            with suppress(InputError, OSError):  # a digest is enough to know a copy by
                found.purged.append(image._replace(sha256=digest_file(file)))
            continue
        found.identities.add(image.identity)
        try:
            image = image._replace(sha256=cache.digest(file, _digest_if_it_decodes))
            owner = ledger and ledger.owner(image.sha256)
            (found.purged if owner and owner.purged else found.images).append(image)
        except InputError as problem:
            found.problems.append(str(problem))
        except OSError as error:
            if is_passing(error):
                raise
            deleted = isinstance(error, FileNotFoundError)
            if not (deleted and ledger and (person or ledger.had_copy_at(image.path))):
                found.problems.append(f"{file}: {error.strerror}. Replace or remove it.")
        progress.update(done)
    cache.save()
    if theirs := {image.sha256 for image in found.purged}:
        found.purged += [image for image in found.images if image.sha256 in theirs]
        found.images = [image for image in found.images if image.sha256 not in theirs]
    return found


def _digest_if_it_decodes(path: Path) -> str:
    content = regular(path).read_bytes()
    open_image(content, path)
    return hashlib.sha256(content).hexdigest()
