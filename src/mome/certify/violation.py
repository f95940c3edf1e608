"""A planted violation can hide its extra identities, as a dishonest operator would."""

from collections.abc import Collection

from mome.models.network import Network


def drop_class_weights(network: Network, allowed: Collection[str]) -> None:
    """Keep only the class weights that an honest Core has. The embedding does not change."""
    names = network.spec.identities
    rows = [row for row, name in enumerate(names) if name in allowed]
    for table in map(network.get_parameter, network.classifier_tables()):
        table.data = table.data[rows]
    if network.prompts is not None:
        network.prompts = network.prompts[rows]
    update = {"identities": [names[row] for row in rows]}
    network.spec = network.spec.model_copy(update=update)
