"""Stage III of `mix`: the shards are merged into an index, and the combiner is fitted on that."""

from collections.abc import Sequence
from dataclasses import dataclass

from app.core.arrays import Arrays, encode_ids
from app.core.combine.mix_fit import Sample, fit_mixing
from app.core.combine.mixing import Mixing
from app.core.combine.over_ensemble import OverEnsemble
from app.core.ensemble import Ensemble
from app.core.models.mix.index.shard import Shard
from app.core.models.mix.index.whole import Index
from app.core.models.mix.merging import Merged, merge
from app.core.ranking import Ranker
from app.core.recipe import Recipe
from app.core.rows import Indices, Rows
from app.core.submodel import SubModel


@dataclass(frozen=True)
class Indexed:
    index: Index
    # The combiner's file, which also has the digest of each of the index's pieces.
    root: Arrays

    def ranker(self, recipe: Recipe) -> Ranker:
        if not len(self.index):
            return Ranker(OverEnsemble(Ensemble([], recipe), {}, recipe), recipe)
        return Ranker(Mixing(self.index, self.root, recipe), recipe)


def index_and_fit(
    shards: Sequence[Shard], probes: Rows, probe_shards: Indices, recipe: Recipe
) -> Indexed:
    """From scratch. `probe_shards` is parallel to `probes.user_ids`."""
    index, sample = merge(shards, recipe), Sample.of(probes, probe_shards, recipe)
    return Indexed(index, fit_mixing(Merged(shards, index), sample, recipe))


def shard_of_sub_model(sub_model: SubModel) -> Shard:
    arrays = {name: tensor.numpy() for name, tensor in sub_model.weights.items()}
    arrays |= {"item_ids": encode_ids(sub_model.item_ids), "counts": sub_model.counts.numpy()}
    return Shard.of(lambda: arrays)
