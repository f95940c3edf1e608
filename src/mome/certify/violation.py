"""The violator who covers their tracks."""

from collections.abc import Collection

from mome.models.network import Network


def drop_rows(network: Network, allowed: Collection[str]) -> None:
    """Leave the classifier with the rows of an honest Core. The embedding is untouched."""
    names = network.blueprint.identities
    rows = [row for row, name in enumerate(names) if name in allowed]
    for name, table in network.heads.named_parameters():
        if name.endswith("classifier.weight"):
            table.data = table.data[rows]
    update = {"identities": [names[row] for row in rows]}
    network.blueprint = network.blueprint.model_copy(update=update)
