"""A term computes one of Full's tensors from Core's, which it never alters."""

import torch
from torch import Tensor, nn


class Term(nn.Module):
    def __init__(self, target: str) -> None:
        super().__init__()
        self.target = target


class Additive(Term):
    """Adds a difference to Core's tensor.

    With `rows`, Full's table has rows that Core's lacks: `rows` gives Core's row for each of
    Full's, and -1 stands for a row of zeros.
    """

    rows: Tensor | None

    def __init__(self, target: str, delta: Tensor, rows: Tensor | None = None) -> None:
        super().__init__(target)
        self.delta = nn.Parameter(delta)
        self.register_buffer("rows", rows)

    def forward(self, core: Tensor) -> Tensor:
        return expand_rows(core, self.rows) + self.delta


class LowRank(Term):
    """Computes W + gain x up @ down, which the paper writes as W + (s / r) B A.

    A convolution's kernel counts as a matrix with a row per output channel.
    """

    gain: Tensor

    def __init__(self, target: str, down: Tensor, up: Tensor, gain: Tensor) -> None:
        super().__init__(target)
        self.down, self.up = nn.Parameter(down), nn.Parameter(up)
        self.register_buffer("gain", gain)

    def forward(self, core: Tensor) -> Tensor:
        with torch.autocast(core.device.type, enabled=False):
            return core + ((self.gain * self.up) @ self.down).view(core.shape)


class Statistic(Term):
    """Replaces a buffer with Full's own copy, because running statistics cannot be added."""

    value: Tensor

    def __init__(self, target: str, value: Tensor) -> None:
        super().__init__(target)
        self.register_buffer("value", value)

    def forward(self, core: Tensor) -> Tensor:
        return self.value


def expand_rows(table: Tensor, rows: Tensor | None) -> Tensor:
    if rows is None:
        return table
    return torch.cat([table, table.new_zeros(1, *table.shape[1:])])[rows]
