"""The links of all shards, laid end to end so that a history reads them in one step."""

import numpy as np
from numpy.typing import NDArray

from app.core.ensemble import Ensemble, Histories
from app.core.events import Floats
from app.core.models.links import ranges

# A long history reads the links of its rarest items, which say the most and cost the least.
LINKS_A_HISTORY = 20_000


class LinkIndex:
    """Needs at least one shard that has links."""

    def __init__(self, ensemble: Ensemble, shards: list[int]) -> None:
        weights = [ensemble.sub_models[shard].weights for shard in shards]
        offsets = [links["link_offsets"].numpy() for links in weights]
        self._local = ensemble.local
        self._shards = np.array(shards)
        self._first_row = np.cumsum([0, *(len(part) - 1 for part in offsets[:-1])])
        self._offsets = np.cumsum(np.concatenate([[0], *map(np.diff, offsets)]))
        self._strengths = np.concatenate([links["link_strengths"].numpy() for links in weights])
        self._targets = np.concatenate(
            [
                ensemble.positions[shard].astype(np.int32).take(links["link_targets"].numpy())
                for shard, links in zip(shards, weights, strict=True)
            ]
        )
        self._link_counts = np.zeros(len(ensemble.item_ids), np.int64)
        for shard, part in zip(shards, offsets, strict=True):
            self._link_counts[ensemble.positions[shard]] += np.diff(part)
        # A popular item says less about the user than a rare one.
        self._source_scale = (ensemble.trained_counts.clip(min=1) ** -0.5).astype(np.float32)

    def scores(self, histories: Histories) -> Floats:
        """Histories × catalogue: the strength of the links from the history to each item."""
        catalogue = len(self._source_scale)
        local = self._local[self._shards[:, None], histories.items].T
        entry, shard = np.nonzero((local >= 0) & self._affordable(histories)[:, None])
        rows = self._first_row[shard] + local[entry, shard]
        lengths = self._offsets[rows + 1] - self._offsets[rows]
        links = ranges(self._offsets[rows], lengths)
        cells = np.repeat(histories.owners[entry] * catalogue, lengths) + self._targets[links]
        scale = np.repeat(self._source_scale[histories.items[entry]], lengths)
        scores = np.zeros(len(histories) * catalogue, np.float32)
        np.add.at(scores, cells, scale * self._strengths[links])
        return scores.reshape(len(histories), catalogue)

    def _affordable(self, histories: Histories) -> NDArray[np.bool_]:
        """Parallel to `histories.items`: the cheapest of each history, until it is over budget."""
        costs = self._link_counts[histories.items]
        owners = histories.owners
        order = np.lexsort((costs, owners))
        spent = costs[order].cumsum() - costs[order]
        affordable = np.empty(len(order), np.bool_)
        affordable[order] = spent - spent[histories.offsets[owners]] < LINKS_A_HISTORY
        return affordable
