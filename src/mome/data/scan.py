"""From `data.root` to a manifest whose every image has been digested and shown to decode."""

import hashlib
from pathlib import Path

from mome.config.schema import Data
from mome.data.decode import open_image
from mome.data.manifest import Image
from mome.data.readers import read_dataset
from mome.digest_cache import DigestCache
from mome.errors import InputError
from mome.progress import Progress


def scan(root: Path, data: Data, cache: DigestCache, study: Path = Path()) -> list[Image]:
    """List the images under `root`. Only files that changed since the last scan are opened."""
    listed = read_dataset(root, data, cache, study)
    progress = Progress("reading images", len(listed))
    images, problems = [], []
    for done, image in enumerate(listed, start=1):
        try:
            sha256 = cache.digest(root / image.path, _digest_if_it_decodes)
            images.append(image._replace(sha256=sha256))
        except InputError as problem:
            problems.append(str(problem))
        except OSError as error:
            problems.append(f"{root / image.path}: {error.strerror}. Replace or remove it.")
        progress.update(done)
    cache.save()
    if problems:
        rest = [f"... and {len(problems) - 10} more."] if len(problems) > 10 else []
        raise InputError("\n  ".join(problems[:10] + rest))
    return images


def _digest_if_it_decodes(path: Path) -> str:
    content = path.read_bytes()
    open_image(content, path)
    return hashlib.sha256(content).hexdigest()
