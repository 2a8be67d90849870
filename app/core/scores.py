"""One order of all items, of which a request has scored only its candidates, and a page of it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from app.core.events import Floats
from app.core.items import Mask
from app.core.rows import Indices
from app.core.selection import contenders

Admits = Callable[[Indices], Mask]

NO_ITEMS: Indices = np.zeros(0, np.int64)
FIRST_STRETCH = 2048
STRETCH_GROWTH = 4


class Standing:
    """Scores that are the same for everyone. Only as many are sorted as some list has needed."""

    def __init__(self, values: Floats, counts: Indices) -> None:
        self.values = values
        self._counts = counts

    def stretches(self) -> Iterator[Indices]:
        """Every item, best first."""
        yield self.head
        start = len(self.head)
        while start < len(self.values):
            yield self._whole[start : start * STRETCH_GROWTH]
            start *= STRETCH_GROWTH

    @cached_property
    def head(self) -> Indices:
        return self._sorted(contenders(self.values[None], FIRST_STRETCH))[:FIRST_STRETCH]

    @cached_property
    def _whole(self) -> Indices:
        return self._sorted(np.arange(len(self.values)))

    def _sorted(self, items: Indices) -> Indices:
        return items[np.lexsort((-self._counts[items], -self.values[items]))]


@dataclass(frozen=True)
class Scores:
    """`values` are those of `items`, which are distinct. The others have `rest` plus `shift`.

    `ahead` says that this many items at the start are above every other.
    """

    items: Indices
    values: Floats
    rest: Standing | None = None
    shift: float = 0
    ahead: int = 0

    @classmethod
    def of_all(cls, values: Floats) -> "Scores":
        return cls(np.arange(len(values)), values)

    def best(self, count: int, admits: Admits, counts: Indices) -> tuple[Indices, Floats]:
        """By score, then popularity, then position: a total order, so that pages agree."""
        items, values = _admitted(self.items[: self.ahead], self.values[: self.ahead], admits)
        if len(items) < count or not self.ahead:
            items, values = _admitted(self.items, self.values, admits)
            if self.rest:
                others = self._best_others(self.rest, count, admits)
                items = np.concatenate([items, others])
                values = np.concatenate([values, self.rest.values[others] + self.shift])
            near = contenders(values[None], max(count, 1))
            items, values = items[near], values[near]
        order = np.lexsort((items, -counts[items], -values))[:count]
        return items[order], values[order]

    def _best_others(self, rest: Standing, count: int, admits: Admits) -> Indices:
        found, lacking = [], count
        for stretch in rest.stretches():
            items = stretch[admits(stretch)]
            found.append(items[~np.isin(items, self.items, kind="table")][:lacking])
            if not (lacking := lacking - len(found[-1])):
                break
        return np.concatenate(found)


def _admitted(items: Indices, values: Floats, admits: Admits) -> tuple[Indices, Floats]:
    (kept,) = admits(items).nonzero()
    return items.take(kept), values.take(kept)
