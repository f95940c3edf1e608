"""Saves the model that a method made, whether or not it still has Original's shape."""

from pathlib import Path

import torch
from torch import nn

from mome.base.errors import InputError
from mome.base.files import Json
from mome.baselines.task import Unlearning
from mome.engine import custom
from mome.measure.cost import forward_flops
from mome.models.network import Network
from mome.models.user_module import as_output, describe
from mome.models.weights import MODEL, load_network, save_network, write_tensors


def has_same_layers(model: nn.Module, network: Network) -> bool:
    """Return whether a model differs from a network only in its values, or by LOFT's projection."""

    def layout(module: nn.Module) -> list[object]:
        shapes = {n: t.shape for n, t in module.state_dict().items() if n != "projection"}
        return [shapes, {name: type(layer) for name, layer in module.named_modules()}]

    return layout(model) == layout(network)


def save_user_module(
    path: Path, module: nn.Module, task: Unlearning, source: Path, header: Json
) -> None:
    """Save a module of the user's design, and check that the file gives the same outputs.

    Raises `FloatingPointError` if those are not finite.
    """
    spec, batch = task.initial.spec, next(task.retain.unaugmented())
    with custom.blaming(source), torch.no_grad():
        expected = as_output(task.run(batch, task.runtime.place(module).eval()))
    if not expected.is_finite():
        raise FloatingPointError
    identities = list(getattr(module, "identities", spec.identities))
    columns = expected.logits[0].shape[1]
    if len(set(identities)) != columns or not set(identities) <= set(spec.identities):
        raise InputError(
            f"{source}: the module gives {columns} logits for {len(identities)} identities. Set "
            "its attribute `identities` to the name of each column, from task.identities.",
            "module-bad-output",
        )
    spec = spec.model_copy(update={"identities": identities})
    layers, tensors = describe(module, spec)
    # The method's passes went through networks of Original's size, not through its whole module.
    flops = header["training"]["passes"] * forward_flops(task.runtime.place(task.initial))
    header = {
        **header,
        "training": {**header["training"], "flops": flops},
        "blueprint": spec.model_dump(),
        "module": {
            "source": {"file": source.name, "digest": custom.syntax_digest(source)},
            "width": expected.embedding.shape[1],
            "layers": layers,
        },
    }
    write_tensors(path, tensors, MODEL.metadata(header))

    custom.allow(source)
    with custom.blaming(source):
        actual = task.run(batch, task.runtime.place(load_network(path)))
    pairs = zip(
        (actual.embedding, *actual.logits), (expected.embedding, *expected.logits), strict=True
    )
    if not all(
        a.shape == b.shape and (a - b).abs().max() <= 1e-3 * b.abs().max() for a, b in pairs
    ):
        raise InputError(
            f"{source}: once saved and loaded, the module gives other outputs. Hooks, global "
            "variables and random draws in evaluation mode are not saved, so use layers instead.",
            "module-unsaveable",
        )
    if not actual.embedding.requires_grad:
        raise InputError(
            f"{source}: the module's embedding has no gradient, which the relearning attack needs. "
            "Remove no_grad and detach from its forward method.",
            "module-bad-output",
        )


def save_result(
    path: Path, model: nn.Module, task: Unlearning, source: Path | None, header: Json
) -> None:
    """Save a method's model. Raises `FloatingPointError` if any of its values is not finite."""
    if not all(tensor.isfinite().all() for tensor in model.state_dict().values()):
        raise FloatingPointError
    if isinstance(model, Network) and (source is None or has_same_layers(model, task.initial)):
        save_network(path, model, header)
    else:
        assert source is not None
        save_user_module(path, model, task, source, header)
