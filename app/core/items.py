"""A release's items. Positions change from one release to the next, and keys do not."""

from collections.abc import Iterable
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from app.core.rows import Indices

Keys = NDArray[np.uint64]
Mask = NDArray[np.bool_]


def keys_of(item_ids: Iterable[str]) -> Keys:
    return np.fromiter(map(xxh3_64_intdigest, map(str.encode, item_ids)), np.uint64)


class Items(Protocol):
    """`keys` and `counts`, each item's users, are parallel to the positions."""

    @property
    def keys(self) -> Keys: ...

    @property
    def counts(self) -> Indices: ...

    def __len__(self) -> int: ...

    def locate(self, item_ids: Iterable[str]) -> Indices:
        """Each id's position, or -1."""

    def ids(self, positions: Indices) -> list[str]: ...
