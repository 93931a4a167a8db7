"""Grouping sequences so that little is padded and memory stays bounded."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def by_token_budget(
    items: Iterable[Item], length: Callable[[Item], int], budget: int, rows: Callable[[Item], int] | None = None
) -> Iterator[list[Item]]:
    """Batches of similar length, each within `budget` tokens once padded. An oversized item goes alone."""
    batch: list[Item] = []
    height = 0
    for item in sorted(items, key=length):
        added = rows(item) if rows else 1
        if batch and (height + added) * length(item) > budget:
            yield batch
            batch, height = [], 0
        batch.append(item)
        height += added
    if batch:
        yield batch


def halving(run: Callable[[Sequence[Item]], list[Result]], batch: Sequence[Item]) -> list[Result]:
    """Run a batch, in halves if memory runs out."""
    try:
        return run(batch)
    except (MemoryError, RuntimeError) as error:
        out_of_memory = isinstance(error, MemoryError) or any(
            sign in str(error) for sign in ("out of memory", "can't allocate memory")
        )
        if not out_of_memory or len(batch) == 1:
            raise
    # Outside the handler, so that the failed attempt's tensors are freed first.
    middle = len(batch) // 2
    return halving(run, batch[:middle]) + halving(run, batch[middle:])
