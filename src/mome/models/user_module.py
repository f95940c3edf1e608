"""Saves and rebuilds the module that a user's method returns, such as an ensemble or adapters.

Nothing is pickled. The model file lists each layer's class and plain attributes as JSON, beside
its tensors. A class that occurs in the study's own network is named by a layer of that network.
Any other is a layer from a library, or comes from the method's file, which must be trusted.
"""

import copy
import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from mome.base.errors import InputError
from mome.base.files import Json
from mome.engine import custom
from mome.models.network import ModelSpec, Network, Output

_LIBRARIES = ("torch.nn.", "timm.layers.", "timm.models.", "torchvision.ops.", "open_clip.")
_BOOKKEEPING = frozenset(vars(nn.Module()))


class _Embedding(nn.Module):
    """Presents a user's module as a trunk, which is how relearning and `mome.load` use a model."""

    def __init__(self, module: nn.Module, width: int) -> None:
        super().__init__()
        self.module, self.widths = module, [width]

    @property
    def camera_embed(self) -> Tensor | None:
        """This is any layer's camera embedding, which tells `mome embed` that cameras matter."""
        tables = (getattr(layer, "camera_embed", None) for layer in self.module.modules())
        return next((table for table in tables if table is not None), None)

    def forward(self, images: Tensor, cameras: Tensor) -> list[Tensor]:
        return as_output(self.module(images, cameras)).features


class UserNetwork(Network):
    """Gives a user's module the interface of any other network, with one feature and one head."""

    def __init__(self, spec: ModelSpec, module: nn.Module, width: int) -> None:
        nn.Module.__init__(self)
        self.spec, self.embedding_width = spec, width
        self.trunk, self.heads = _Embedding(module, width), nn.ModuleList()
        self.prompts = self.projection = None

    def forward(self, images: Tensor, cameras: Tensor) -> Output:
        return as_output(self.trunk.get_submodule("module")(images, cameras))


def as_output(returned: object) -> Output:
    """Accept a network's own output, or a pair of the embedding and the logits."""
    pair = (returned.embedding, returned.logits[0]) if isinstance(returned, Output) else returned
    match pair:
        case (Tensor(ndim=2) as embedding, Tensor(ndim=2) as logits):
            return Output([embedding.float()], [logits.float()])
    raise InputError(
        "the module that a method returns must map (images, cameras) to (embedding, logits), "
        "each with a row for every image. Correct its forward method.",
        "module-bad-output",
    )


def _reference_layers(spec: ModelSpec) -> dict[str, nn.Module]:
    with torch.random.fork_rng(devices=[]):
        return dict(Network(spec).named_modules())


def describe(module: nn.Module, spec: ModelSpec) -> tuple[list[Json], dict[str, Tensor]]:
    """Return a description of each layer, with `module` first, and the tensors that they name."""
    paths = {layer: path for path, layer in module.named_modules()}
    numbers = {layer: number for number, layer in enumerate(paths)}
    references = reversed(_reference_layers(spec).items())
    alike = {type(layer): (path, layer) for path, layer in references}
    tensors: dict[str, Tensor] = {}

    def encode(value: Any, name: str) -> Any:
        match value:
            case None | bool() | int() | str():
                return value
            case float():
                return {"float": repr(float(value))}
            case Tensor():
                tensors[name] = value
                return {"parameter" if isinstance(value, nn.Parameter) else "tensor": name}
            case nn.Module() if value in numbers:
                return {"layer": numbers[value]}
            case ModelSpec():
                return {"spec": value.model_dump()}
            case list() | tuple():
                items = [encode(item, f"{name}.{index}") for index, item in enumerate(value)]
                return {"list" if isinstance(value, list) else "tuple": items}
            case dict():
                return {
                    "dict": [[encode(k, name), encode(v, f"{name}.{k}")] for k, v in value.items()]
                }
        for function_name, function in sorted(vars(functional).items()):
            if function is value and callable(value) and not function_name.startswith("_"):
                return {"function": function_name}
        raise InputError(
            f"the method's module cannot be saved: its attribute {name} holds a "
            f"{type(value).__name__}. Keep only layers (in an nn.ModuleList if there are several), "
            "tensors, numbers, text, and lists or dicts of those.",
            "module-unsaveable",
        )

    layers = []
    for layer, path in paths.items():
        prefix = f"{path}." if path else ""
        like, reference = alike.get(type(layer), (None, None))
        attributes = {}
        for name in sorted(vars(layer).keys() - _BOOKKEEPING):
            try:
                attributes[name] = encode(vars(layer)[name], prefix + name)
            except InputError:
                if reference is None or name not in vars(reference):
                    raise  # Otherwise the reference layer supplies it.
        origin = {"class": _class_name(type(layer))} if like is None else {"like": like}
        members = {
            kind: [[name, encode(member, prefix + name)] for name, member in named.items()]
            for kind in ("_parameters", "_buffers", "_modules")
            if (named := vars(layer)[kind])
        }
        layers.append({**origin, "attributes": attributes, "members": members})
    return layers, tensors


def rebuild(
    layers: list[Json], tensors: Mapping[str, Tensor], spec: ModelSpec, source: Json
) -> nn.Module:
    """Invert `describe`. No constructor runs, and `source` identifies the method's file."""
    references = _reference_layers(spec)
    modules = []
    for layer in layers:
        if "like" in layer:
            module = copy.copy(references[layer["like"]])
            vars(module).update({name: copy.copy(vars(module)[name]) for name in _BOOKKEEPING})
            vars(module).update(_parameters={}, _buffers={}, _modules={})
        else:
            nn.Module.__init__(module := object.__new__(_find_class(layer["class"], source)))
        modules.append(module)

    def decode(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        ((kind, content),) = value.items()
        decoders: dict[str, Callable[[Any], Any]] = {
            "float": float,
            "tensor": lambda name: tensors[name].clone(),
            "parameter": lambda name: _parameter(tensors[name].clone()),
            "layer": modules.__getitem__,
            "spec": ModelSpec.model_validate,
            "list": lambda items: list(map(decode, items)),
            "tuple": lambda items: tuple(map(decode, items)),
            "dict": lambda pairs: {decode(key): decode(item) for key, item in pairs},
            "function": vars(functional).__getitem__,
        }
        return decoders[kind](content)

    for module, layer in zip(modules, layers, strict=True):
        for kind in ("_parameters", "_buffers", "_modules"):
            vars(module)[kind] = {n: decode(value) for n, value in layer["members"].get(kind, [])}
            for name in vars(module)[kind]:  # In the reference layer, this may be a plain None.
                vars(module).pop(name, None)
        for name, encoded in layer["attributes"].items():
            vars(module).pop(name, None)
            value = decode(encoded)
            # As a buffer, a bare tensor follows the module to its device.
            (module._buffers if isinstance(value, Tensor) else vars(module))[name] = value
    return modules[0]


def _parameter(tensor: Tensor) -> nn.Parameter:
    return nn.Parameter(tensor, requires_grad=tensor.is_floating_point())


def _class_name(cls: type) -> str:
    """Name a class of the user's relative to their file, whose package differs between machines."""
    module = cls.__module__
    if module.startswith(custom.PACKAGE_PREFIX):
        module = module[module.index(".") :]
    return f"{module}:{cls.__qualname__}"


def _find_class(name: str, source: Json) -> type[nn.Module]:
    module_name, _, class_name = name.partition(":")
    if module_name.startswith(_LIBRARIES):
        module: Any = import_module(module_name)
    else:  # Only a module that the trusted file has itself imported is searched.
        path = custom.require_trusted(source["digest"], "this method's module", source["file"])
        package = custom.load_module(path).__package__
        module = sys.modules.get(f"{package}{module_name}" if name[0] == "." else module_name)
    cls = getattr(module, class_name, None)
    if not (isinstance(cls, type) and issubclass(cls, nn.Module)):
        raise InputError(
            f"the method's module uses the class {class_name}, which cannot be found again. "
            f"Define or import it at the top level of {source['file']}.",
            "module-unsaveable",
        )
    return cls
