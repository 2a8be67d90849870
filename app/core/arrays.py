"""What a model file holds: named arrays, with ids among them, and their digest."""

from collections.abc import Iterable, Mapping
from hashlib import sha256
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = Mapping[str, Array]

# In a sub-model's file, before the names of the model's own arrays.
WEIGHT_PREFIX = "weights."


def encode_ids(ids: Iterable[str]) -> Array:
    return np.frombuffer("\0".join((*ids, "")).encode(), np.uint8).copy()


def decode_ids(encoded: Array) -> tuple[str, ...]:
    return tuple(encoded.tobytes().decode().split("\0")[:-1])


def digest_arrays(arrays: Arrays) -> bytes:
    """Not of the file's bytes, which another safetensors may lay out otherwise."""
    digest = sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} torch.{array.dtype.type.__name__} {list(array.shape)}\n".encode())
        digest.update(np.ascontiguousarray(array).reshape(-1).data)
    return digest.digest()
