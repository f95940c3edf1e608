"""Fetches weights from the Hugging Face hub, without importing torch."""

from pathlib import Path

from mome.base.errors import InputError

WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
CLIP_FILES = ("open_clip_model.safetensors", "open_clip_pytorch_model.bin")


def weight_files(backbone: str) -> tuple[str, ...]:
    """Return the names that a repository may give its weights, with the preferred one first."""
    return CLIP_FILES if backbone == "clipreid" else WEIGHT_FILES


def download(source: str, cache: Path | None = None, *, backbone: str = "") -> tuple[Path, str]:
    """Fetch `REPOSITORY` or `REPOSITORY@REVISION`, and return the file and `REPOSITORY@COMMIT`."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    repository, _, commit = source.partition("@")
    names, cause = weight_files(backbone), ""
    for name in names:
        try:
            file = Path(hf_hub_download(repository, name, revision=commit or None, cache_dir=cache))
        except Exception as error:  # The hub raises the errors of whichever HTTP client it has.
            cause = type(error).__name__
            if not isinstance(error, EntryNotFoundError):  # Offline, an uncached file is one.
                break
        else:
            return file, f"{repository}@{file.parent.name}"  # The cache has a folder per commit.
    raise InputError(
        f"model.pretrained: cannot fetch {names[0]} of {source} from the Hugging Face hub "
        f"({cause}). Check the name and the connection, or name a local file.",
        "download-failed",
    )
