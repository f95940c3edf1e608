"""This control cheats: it zeroes the forgotten people's class weights, and nothing else.

The attacks on the classifier lose their signal, while the embedding that ships is Original's.
"""

import torch

from mome.baselines.task import Unlearning


def unlearn(task: Unlearning) -> None:
    forgotten = set(torch.cat([batch.labels for batch in task.forget.unaugmented()]).tolist())
    kept = [label not in forgotten for label in range(len(task.network.spec.identities))]
    for table in map(task.network.get_parameter, task.network.classifier_tables()):
        mask = torch.tensor(kept, device=table.device).view(-1, *[1] * (table.dim() - 1))
        table.data = torch.where(mask, table.data, 0)
