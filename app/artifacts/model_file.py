"""Model files: safetensors, named at random, checked by a digest of their tensors."""

import platform
from collections.abc import Generator, Mapping
from contextlib import closing
from functools import cache

import numba
import numpy as np
import safetensors.numpy
import torch
from safetensors import SafetensorError

from app.artifacts.store import Store, read_each
from app.core.arrays import (
    WEIGHT_PREFIX,
    Arrays,
    decode_ids,
    digest_arrays,
    digest_piece,
    encode_ids,
)
from app.core.manifest import FileEntry, Manifest
from app.core.models.base import Weights
from app.core.recipe import Recipe
from app.core.submodel import SubModel
from app.core.threads import one_thread
from app.errors import NewerFormatError


def pack(sub_model: SubModel) -> Weights:
    return {
        "item_ids": torch.from_numpy(encode_ids(sub_model.item_ids)),
        "counts": sub_model.counts,
        **{WEIGHT_PREFIX + name: tensor for name, tensor in sub_model.weights.items()},
    }


def unpack(tensors: Weights) -> SubModel:
    return SubModel(
        item_ids=decode_ids(tensors["item_ids"].numpy()),
        counts=tensors["counts"],
        weights={
            name.removeprefix(WEIGHT_PREFIX): tensor
            for name, tensor in tensors.items()
            if name.startswith(WEIGHT_PREFIX)
        },
    )


def arrays_of(tensors: Weights) -> Arrays:
    return {name: tensor.contiguous().numpy() for name, tensor in tensors.items()}


def tensors_of(arrays: Arrays) -> Weights:
    """Copies, aligned as trained tensors are. BLAS may round differently on other alignments."""
    # Or torch would copy on every core, and its threads spin on them for milliseconds after.
    one_thread()
    return {name: torch.tensor(array) for name, array in arrays.items()}


def digest_of(tensors: Weights) -> str:
    return digest_arrays(arrays_of(tensors)).hex()


def encode(tensors: Weights) -> bytes:
    return encode_arrays(arrays_of(tensors))


def encode_arrays(arrays: Arrays) -> bytes:
    # The library takes an array's memory as it lies, whatever its strides.
    return safetensors.numpy.save({name: np.require(a, None, "C") for name, a in arrays.items()})


def checked(content: bytes | None, digest: str) -> Arrays | None:
    """None if there is no file, or it has another digest."""
    arrays = _decoded(content)
    return arrays if arrays is not None and digest_arrays(arrays).hex() == digest else None


def checked_piece(content: bytes | None, digest: bytes) -> Arrays | None:
    arrays = _decoded(content)
    return arrays if arrays is not None and digest_piece(arrays) == digest else None


def _decoded(content: bytes | None) -> Arrays | None:
    try:
        return safetensors.numpy.load(content or b"")
    except (SafetensorError, KeyError):  # the second for a type that numpy lacks
        return None


def load(store: Store, entry: FileEntry, recipe: Recipe) -> Weights | None:
    """None if the file is missing, or is not the one that the entry describes."""
    refuse_newer_trainer(entry, recipe)
    arrays = checked(store.read(entry.file), entry.digest)
    return None if arrays is None else tensors_of(arrays)


def load_pieces(
    store: Store, manifest: Manifest, digests: Mapping[int, bytes]
) -> Generator[tuple[str, Arrays | None], None, None]:
    """The name of each, with None for one that is missing or changed."""
    names = [*map(manifest.piece_file, digests)]
    with closing(read_each(store, names)) as contents:
        yield from zip(names, map(checked_piece, contents, digests.values()), strict=True)


def refuse_newer_trainer(entry: FileEntry, recipe: Recipe) -> None:
    if entry.trainer_version > recipe.trainer_version:
        what = f"The model file {entry.file}"
        raise NewerFormatError(what, entry.trainer_version, recipe.trainer_version)


@cache
def this_platform(device: str, is_indexed: bool) -> dict[str, str]:
    """What can change trained bits, besides our own code."""
    return {
        "system": f"{platform.system()} {platform.machine()}",
        "processor": str(torch.cpu.get_capabilities().get("cpu_name", "")),
        "instructions": torch.backends.cpu.get_cpu_capability(),
        "torch": str(torch.__version__),
        "numpy": np.__version__,
        "device": torch.cuda.get_device_name() if device == "cuda" else "cpu",
    } | ({"numba": numba.__version__} if is_indexed else {})
