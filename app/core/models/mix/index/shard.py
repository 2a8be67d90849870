"""A sub-model as a merge reads it. Only a summary is held; the rest is opened when needed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from app.core.arrays import Arrays
from app.core.hashing import NO_KEYS, Keys

# Arrays whose names start so are small, and read for every release.
SUMMARY = "summary_"


@dataclass(frozen=True, eq=False)
class Shard:
    """Its items are in the order of their keys. `open` gives `item_ids`, `counts` and weights."""

    keys: Keys
    interactions: int
    summary: Arrays
    # Of each array.
    sizes: Mapping[str, int]
    open: Callable[[], Arrays]

    @classmethod
    def of(cls, open_: Callable[[], Arrays]) -> Self:
        arrays = open_()
        summary = {name: arrays[name].copy() for name in arrays if name.startswith(SUMMARY)}
        sizes = {name: array.size for name, array in arrays.items()}
        interactions = int(arrays["counts"].sum()) if arrays else 0
        return cls(arrays.get("keys", NO_KEYS).copy(), interactions, summary, sizes, open_)

    def has_table(self, name: str) -> bool:
        return f"{name}_offsets" in self.sizes

    def entries(self, table: str) -> int:
        return self.sizes.get(f"{table}_targets", 0)


NO_SHARD = Shard.of(dict)

# Each changed shard, as it was and as it is.
Changes = Sequence[tuple[Shard, Shard]]
