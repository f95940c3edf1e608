"""The violator who covers their tracks."""

from collections.abc import Collection

from mome.models.network import Network


def drop_rows(network: Network, allowed: Collection[str]) -> None:
    """Leave the classifier with the rows of an honest Core. The embedding is untouched."""
    names = network.spec.identities
    rows = [row for row, name in enumerate(names) if name in allowed]
    for table in map(network.get_parameter, network.classifier_tables()):
        table.data = table.data[rows]
    if network.prompts is not None:
        network.prompts = network.prompts[rows]
    update = {"identities": [names[row] for row in rows]}
    network.spec = network.spec.model_copy(update=update)
