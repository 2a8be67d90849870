"""Model files: safetensors, named at random, checked by a digest of their tensors."""

import platform
from functools import cache
from hashlib import sha256

import numpy as np
import safetensors.torch
import torch
from safetensors import SafetensorError

from app.artifacts.store import Store
from app.core.manifest import FileEntry
from app.core.models.base import Weights
from app.core.recipe import Recipe
from app.core.submodel import SubModel
from app.errors import NewerFormatError

WEIGHT_PREFIX = "weights."


def pack(sub_model: SubModel) -> Weights:
    item_ids = "\0".join((*sub_model.item_ids, "")).encode()
    return {
        "item_ids": torch.from_numpy(np.frombuffer(item_ids, np.uint8).copy()),
        "counts": sub_model.counts,
        **{WEIGHT_PREFIX + name: tensor for name, tensor in sub_model.weights.items()},
    }


def unpack(tensors: Weights) -> SubModel:
    return SubModel(
        item_ids=tuple(tensors["item_ids"].numpy().tobytes().decode().split("\0")[:-1]),
        counts=tensors["counts"],
        weights={
            name.removeprefix(WEIGHT_PREFIX): tensor
            for name, tensor in tensors.items()
            if name.startswith(WEIGHT_PREFIX)
        },
    )


def digest_of(tensors: Weights) -> str:
    """Of the tensors and not the file's bytes, which another safetensors may lay out otherwise."""
    digest = sha256()
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}\n".encode())
        digest.update(tensor.contiguous().reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def encode(tensors: Weights) -> bytes:
    return safetensors.torch.save(tensors)


def load(store: Store, entry: FileEntry, recipe: Recipe) -> Weights | None:
    """None if the file is missing, or is not the one that the entry describes."""
    if entry.trainer_version > recipe.trainer_version:
        what = f"The model file {entry.file}"
        raise NewerFormatError(what, entry.trainer_version, recipe.trainer_version)
    content = store.read(entry.file)
    if content is None:
        return None
    try:
        stored = safetensors.torch.load(content)
    except SafetensorError:
        return None
    # A copy is aligned as a trained tensor is. BLAS may round differently on other alignments.
    tensors = {name: tensor.clone() for name, tensor in stored.items()}
    return tensors if digest_of(tensors) == entry.digest else None


@cache
def this_platform(device: str) -> dict[str, str]:
    """What can change trained bits, besides our own code."""
    return {
        "system": f"{platform.system()} {platform.machine()}",
        "processor": str(torch.cpu.get_capabilities().get("cpu_name", "")),
        "instructions": torch.backends.cpu.get_cpu_capability(),
        "torch": str(torch.__version__),
        "numpy": np.__version__,
        "device": torch.cuda.get_device_name() if device == "cuda" else "cpu",
    }
