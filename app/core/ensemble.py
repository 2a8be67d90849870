"""The sub-models of one release, over one catalogue."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from app.core.events import Floats
from app.core.items import Keys
from app.core.models import MODELS
from app.core.recipe import Recipe
from app.core.rows import Indices
from app.core.submodel import SubModel
from app.core.threads import one_thread
from app.core.vocabulary import EMPTY, Vocabulary

NO_SHARD = -1


@dataclass(frozen=True)
class Histories:
    """History b is `items[offsets[b]:offsets[b + 1]]`: ascending positions in the catalogue."""

    items: Indices
    offsets: Indices
    shards: Indices  # each history's own shard, or NO_SHARD

    def __len__(self) -> int:
        return len(self.shards)

    @property
    def owners(self) -> Indices:
        """The history of each entry, parallel to `items`."""
        if len(self.shards) == 1:
            return np.zeros(len(self.items), np.int64)
        return np.repeat(np.arange(len(self)), np.diff(self.offsets))

    def part(self, start: int, stop: int) -> "Histories":
        offsets = self.offsets[start : stop + 1]
        items = self.items[offsets[0] : offsets[-1]]
        return Histories(items, offsets - offsets[0], self.shards[start:stop])


class Ensemble:
    """Immutable. `previous` only saves work on the sub-models that both have.

    `placed[s]` holds the catalogue position of each item of sub-model s, and `positions[s]` of
    those that it trained on. `local[s]` is the inverse of that, with -1 for the other items.
    `counts` is popularity. Combiners use `trained_counts` instead, which does not give the held-out
    interactions away.
    """

    def __init__(
        self, sub_models: Sequence[SubModel], recipe: Recipe, previous: "Ensemble | None" = None
    ) -> None:
        one_thread()
        self.sub_models = tuple(sub_models)
        self.model = MODELS[recipe.model]
        self.live_shards = tuple(shard for shard, sub in enumerate(sub_models) if sub.item_ids)
        if not (previous is not None and self._amend(previous)):
            self._build(previous)
        self.item_ids = self._catalogue.item_ids

    def _build(self, previous: "Ensemble | None") -> None:
        placed = (
            dict(zip(previous.sub_models, previous.placed, strict=True))
            if previous is not None
            else {}
        )
        catalogue, vocabularies = (previous._catalogue if previous is not None else EMPTY).rebuilt(
            [placed.get(sub, sub.item_ids) for sub in self.sub_models]
        )
        self._catalogue: Vocabulary = catalogue
        self.placed: list[Indices] = list(vocabularies)
        self.positions: list[Indices] = list(vocabularies)
        self.counts = np.zeros(len(catalogue.item_ids), np.int64)
        self.trained_counts = np.zeros_like(self.counts)
        self.local = np.empty((len(self.sub_models), len(self.counts)), np.int32)
        for shard, vocabulary in enumerate(vocabularies):
            self._place(shard, vocabulary)

    def _amend(self, previous: "Ensemble") -> bool:
        """Redo only the replaced shards. False if that would change the catalogue."""
        if len(previous.sub_models) != len(self.sub_models):
            return False
        self._catalogue = previous._catalogue
        self.placed, self.positions = previous.placed.copy(), previous.positions.copy()
        self.counts, self.trained_counts = previous.counts.copy(), previous.trained_counts.copy()
        self.local = previous.local.copy()
        for shard, (old, new) in enumerate(zip(previous.sub_models, self.sub_models, strict=True)):
            if new is not old:
                vocabulary = self.locate(new.item_ids)
                if (vocabulary < 0).any():
                    return False
                self._count(old, self.placed[shard], sign=-1)
                self._place(shard, vocabulary)
        return bool(self.counts.all())

    def _place(self, shard: int, vocabulary: Indices) -> None:
        sub = self.sub_models[shard]
        self._count(sub, vocabulary, sign=1)
        self.placed[shard] = vocabulary
        self.positions[shard] = trained = vocabulary[_trained_counts(sub) > 0]
        self.local[shard] = -1
        self.local[shard][trained] = np.arange(len(trained))

    def _count(self, sub: SubModel, vocabulary: Indices, sign: int) -> None:
        self.counts[vocabulary] += sign * sub.counts.numpy()
        self.trained_counts[vocabulary] += sign * _trained_counts(sub)

    def locate(self, item_ids: Iterable[str]) -> Indices:
        """Each id's position in the catalogue, or -1."""
        return self._catalogue.locate(item_ids)

    def __len__(self) -> int:
        return len(self.item_ids)

    def ids(self, positions: Indices) -> list[str]:
        return list(map(self.item_ids.__getitem__, positions.tolist()))

    @property
    def keys(self) -> Keys:
        return self._catalogue.keys

    def cosines(self, items: Indices, others: Indices) -> Floats:
        """Items × others, with the shards' vectors set end to end."""
        products = np.zeros((len(items), len(others)), np.float32)
        for shard in self.live_shards:
            rows, columns = self.local[shard, items], self.local[shard, others]
            vectors = self.item_vectors(shard).numpy()
            known = np.ix_(rows >= 0, columns >= 0)
            products[known] += vectors[rows[rows >= 0]] @ vectors[columns[columns >= 0]].T
        return products * self._inverse_lengths[items, None] * self._inverse_lengths[others]

    @cached_property
    def _inverse_lengths(self) -> Floats:
        squares = np.zeros(len(self), np.float32)
        for shard in self.live_shards:
            squares[self.positions[shard]] += self.item_vectors(shard).square().sum(1).numpy()
        return np.divide(1, np.sqrt(squares), out=squares, where=squares > 0)

    @cached_property
    def popularity(self) -> Floats:
        return np.asarray(self.counts / self.counts.max(initial=1), np.float32)

    def user_vectors(self, shard: int, histories: Histories) -> torch.Tensor:
        """Histories × the shard's dimensions, from the items that this live shard knows."""
        local = self.local[shard, histories.items].astype(np.int64)
        known_before = np.concatenate([[0], np.cumsum(local >= 0)])
        return self.model.embed(
            self.sub_models[shard].weights,
            torch.from_numpy(local[local >= 0]),
            torch.from_numpy(known_before[histories.offsets]),
        )

    def item_vectors(self, shard: int) -> torch.Tensor:
        """One row for each of `positions[shard]`."""
        return self.sub_models[shard].weights["items"]

    def weighted_scores(self, histories: Histories, shard_weights: torch.Tensor) -> torch.Tensor:
        """Histories × catalogue: the shards' scores, summed with weights of histories × shards."""
        total = torch.zeros(len(self.item_ids), len(histories))
        weighted = shard_weights.any(dim=0).tolist()
        for shard in filter(weighted.__getitem__, self.live_shards):
            users = self.user_vectors(shard, histories) * shard_weights[:, shard, None]
            total.index_add_(
                0, torch.from_numpy(self.positions[shard]), self.item_vectors(shard) @ users.T
            )
        return total.T


def _trained_counts(sub: SubModel) -> Indices:
    return sub.weights.get("trained_counts", sub.counts).numpy()  # an empty shard has no weights
