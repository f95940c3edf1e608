"""The weights that every model of a study starts from, fetched once."""

from pathlib import Path

from mome.config.schema import Model
from mome.errors import InputError
from mome.files import Json
from mome.formats import Format
from mome.models.network import Blueprint, build_trunk
from mome.models.weights import digest_tensors, read_tensors, write_tensors

PRETRAINED = Format("pretrained", 1)


def write_pretrained(path: Path, model: Model, size: tuple[int, int], local: Path | None) -> None:
    """Copy the start into `path`, and build the backbone from it once to show that it fits.

    `local` is the file that `model.pretrained` names, if it is not a repository on the Hugging
    Face hub. A model trained from scratch gets a file with no tensors.
    """
    tensors = {}
    header: Json = {"origin": "scratch", "source": None, "data": []}
    if model.pretrained is not None:
        tensors = read_tensors(local or _download(model.pretrained))
        header |= {"origin": "file"} if local else {"origin": "hub", "source": model.pretrained}
    write_tensors(path, tensors, PRETRAINED.metadata({**header, "digest": digest_tensors(tensors)}))
    build_trunk(Blueprint.of(model, size, []), start_weights(path))


def start_weights(path: Path) -> Path | None:
    """`path`, unless it says that models start from scratch."""
    return None if PRETRAINED.read_header(path)["origin"] == "scratch" else path


def _download(repository: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, "model.safetensors"))
    except Exception as error:  # the hub raises the errors of whichever HTTP client it has
        raise InputError(
            f"model.pretrained: cannot fetch model.safetensors of {repository} from the Hugging "
            f"Face hub ({type(error).__name__}). Check the name and the connection, or name a "
            "local .safetensors file."
        ) from None
