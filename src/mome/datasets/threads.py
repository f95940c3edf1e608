"""Working through many files with several threads, in order and in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

A = TypeVar("A")
B = TypeVar("B")

_BATCH = 32  # Handing a thread one small image costs more than decoding it.


def in_threads(work: Callable[[A], B], items: Sequence[A], threads: int) -> Iterator[B]:
    """Map `work` over `items`. Each thread runs at most two batches ahead of the caller."""
    if threads == 1:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        ahead: deque[Future[list[B]]] = deque()
        for first in range(0, len(items), _BATCH):
            ahead.append(pool.submit(list, map(work, items[first : first + _BATCH])))
            if len(ahead) > 2 * threads:
                yield from ahead.popleft().result()
        while ahead:
            yield from ahead.popleft().result()
