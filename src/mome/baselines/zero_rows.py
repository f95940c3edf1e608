"""A cheat, as a control: zero the forgotten people's rows of the classifier, and nothing else.

The attacks on the classifier lose their signal, while the embedding that ships is Original's.
"""

import torch

from mome.baselines.task import Unlearning


def unlearn(task: Unlearning) -> None:
    rows = torch.cat([batch.labels for batch in task.forget.unaugmented()])
    forgotten = set(rows.tolist())
    kept = [row not in forgotten for row in range(len(task.network.spec.identities))]
    for table in map(task.network.get_parameter, task.network.classifier_tables()):
        mask = torch.tensor(kept, device=table.device).view(-1, *[1] * (table.dim() - 1))
        table.data = torch.where(mask, table.data, 0)
