"""Incoming interactions as arrays, and the rule that merges repeats."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from app.core.rows import Indices

Numbers = NDArray[np.float64]

SCHEMA = pa.schema(
    {
        "user_id": pa.string(),
        "item_id": pa.string(),
        "value": pa.float64(),
        "timestamp": pa.float64(),
    }
)


@dataclass(frozen=True)
class Events:
    """`users` and `items` are positions in the id lists. NaN stands for a missing number."""

    user_ids: pa.Array
    item_ids: pa.Array
    users: NDArray[np.int32]
    items: NDArray[np.int32]
    values: Numbers
    timestamps: Numbers

    @classmethod
    def from_table(cls, table: pa.Table) -> Self:
        users = table["user_id"].combine_chunks().dictionary_encode()
        items = table["item_id"].combine_chunks().dictionary_encode()
        return cls(
            users.dictionary,
            items.dictionary,
            users.indices.to_numpy(),
            items.indices.to_numpy(),
            table["value"].to_numpy(),
            table["timestamp"].to_numpy(),
        )

    def __len__(self) -> int:
        return len(self.users)

    def take(self, chosen: NDArray[Any]) -> Self:
        """The chosen events, with only the ids that they use."""
        users = pa.array(self.users[chosen]).dictionary_encode()
        items = pa.array(self.items[chosen]).dictionary_encode()
        return type(self)(
            self.user_ids.take(users.dictionary),
            self.item_ids.take(items.dictionary),
            users.indices.to_numpy(),
            items.indices.to_numpy(),
            self.values[chosen],
            self.timestamps[chosen],
        )


def merge_repeats(
    cells: Indices, values: Numbers, timestamps: Numbers
) -> tuple[Indices, Numbers, Numbers]:
    """One entry a cell, ascending, with its greatest value and latest time: order cannot matter."""
    if not len(cells):
        return cells, values, timestamps
    order = np.argsort(cells)
    cells, values, timestamps = cells[order], values[order], timestamps[order]
    starts = np.flatnonzero(np.diff(cells, prepend=-1))
    if len(starts) == len(cells):
        return cells, values, timestamps
    return cells[starts], np.fmax.reduceat(values, starts), np.fmax.reduceat(timestamps, starts)
