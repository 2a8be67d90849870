"""Telling a new event from one that is sent again."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from app.core.rows import Indices
from app.services.data.events import Numbers


@dataclass(frozen=True)
class Identities:
    """Two events are one if all of these are equal. NaN stands for a missing number."""

    cells: Indices
    timestamps: Numbers
    types: Indices
    values: Numbers

    def followed_by(self, others: Self) -> Self:
        names = [field.name for field in fields(self)]
        return type(self)(*(np.concatenate([getattr(self, n), getattr(others, n)]) for n in names))


def new_events(sent: Identities, held: Identities | None) -> Indices:
    """The positions of the sent events that are not held, each once, ascending by cell."""
    both = held.followed_by(sent) if held else sent
    order = np.argsort(both.cells)
    if not np.diff(both.cells[order]).all():
        keys = [np.nan_to_num(both.values, nan=np.inf), both.types]
        keys += [np.nan_to_num(both.timestamps, nan=np.inf), both.cells]
        # Stable, so a held event comes before its twin.
        order = np.lexsort(keys)
        differs = np.any([key[order[1:]] != key[order[:-1]] for key in keys], axis=0)
        order = order[np.concatenate([[True], differs])]
    order -= len(both.cells) - len(sent.cells)
    return order[order >= 0]
