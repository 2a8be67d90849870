"""Loading a release's files, and only those that changed."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from app.artifacts import model_file
from app.artifacts.store import Store
from app.core.combine.over_ensemble import OverEnsemble
from app.core.ensemble import Ensemble
from app.core.indexing import Indexed
from app.core.manifest import FileEntry, Manifest
from app.core.models.mix.index.reading import read_index
from app.core.models.mix.index.shard import Shard
from app.core.models.mix.index.whole import NO_INDEX, Index
from app.core.models.mix.merging import Merged
from app.core.ranking import Ranker
from app.core.recipe import Recipe
from app.db.database import Database
from app.serving.model_files import DamagedFileError, ModelFiles

__all__ = ["DamagedFileError", "Loader"]


@dataclass(frozen=True)
class _Held:
    """An ensemble, or an index. Only a worker has the index's shards."""

    recipe: Recipe | None = None
    # Of the sub-models' files.
    names: Sequence[str] = ()
    ensemble: Ensemble | None = None
    combiner_file: str = ""
    index: Index = NO_INDEX
    shards: Sequence[Shard] = ()


class Loader:
    """Keeps the last release that it loaded, and nothing older."""

    def __init__(self, database: Database, store: Store) -> None:
        self.files = ModelFiles(database, store)
        self._held = _Held()
        self._loading = threading.RLock()

    def forget(self) -> None:
        self._held = _Held()

    def ranker(self, manifest: Manifest) -> Ranker:
        recipe = manifest.recipe
        if not recipe.is_indexed:
            ensemble = self.ensemble(manifest.shards, recipe)
            (weights,) = self.files.read([manifest.combiner], recipe)
            return Ranker(OverEnsemble(ensemble, weights, recipe), recipe)
        with self._loading:
            indexed = self._indexed(manifest, serving=True)
            self._held = _Held(recipe, index=indexed.index)
        return indexed.ranker(recipe)

    def follow(self, manifest: Manifest) -> None:
        """Hold what the next round can build on."""
        if manifest.recipe.is_indexed:
            self.merged(manifest)
        else:
            self.ensemble(manifest.shards, manifest.recipe)

    def merged(self, manifest: Manifest) -> Merged:
        with self._loading:
            if (held := self._held).combiner_file == manifest.combiner.file:
                return Merged(held.shards, held.index)
            shards = self.shards(manifest.shards, manifest.recipe)
            merged = Merged(shards, self._indexed(manifest, serving=False).index)
            self.keep(manifest, merged)
            return merged

    def keep(self, manifest: Manifest, merged: Merged) -> None:
        names = [entry.file for entry in manifest.shards]
        with self._loading:
            self._held = _Held(
                manifest.recipe, names, None, manifest.combiner.file, merged.index, merged.shards
            )

    def shards(self, entries: Sequence[FileEntry], recipe: Recipe) -> list[Shard]:
        held = self._held
        loaded = dict(zip(held.names, held.shards, strict=False))
        new = [entry for entry in entries if entry.file not in loaded]
        loaded.update(zip((e.file for e in new), self.files.shards(new, recipe), strict=True))
        return [loaded[entry.file] for entry in entries]

    def ensemble(self, entries: Sequence[FileEntry], recipe: Recipe) -> Ensemble:
        names = [entry.file for entry in entries]
        with self._loading:
            held = self._held if self._held.recipe == recipe else _Held()
            if held.ensemble is not None and held.names == names:
                return held.ensemble
            subs = () if held.ensemble is None else held.ensemble.sub_models
            loaded = dict(zip(held.names, subs, strict=True))
            new = [entry for entry in entries if entry.file not in loaded]
            for entry, tensors in zip(new, self.files.read(new, recipe), strict=True):
                loaded[entry.file] = model_file.unpack(tensors)
            ensemble = Ensemble([loaded[name] for name in names], recipe, held.ensemble)
            self._held = _Held(recipe, names, ensemble)
            return ensemble

    def _indexed(self, manifest: Manifest, *, serving: bool) -> Indexed:
        root, fetch = self.files.root(manifest), partial(self.files.piece, manifest)
        return Indexed(read_index(root, fetch, self._held.index, serving=serving), root)
