"""Loading a release's files, and only those that changed."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from app.artifacts.store import Store
from app.core.combine.over_ensemble import OverEnsemble
from app.core.ensemble import Ensemble
from app.core.indexing import Indexed
from app.core.manifest import FileEntry, Manifest
from app.core.models.mix.index.reading import Reading
from app.core.models.mix.index.shard import Shard
from app.core.models.mix.index.whole import NO_INDEX
from app.core.models.mix.merging import Merged
from app.core.ranking import Ranker
from app.core.recipe import Recipe
from app.core.submodel import SubModel
from app.db.database import Database
from app.db.releases import current_manifest
from app.serving.model_files import DamagedFileError, ModelFiles

__all__ = ["DamagedFileError", "Loader"]


@dataclass
class _Held:
    """An ensemble, or an index. Only a worker has the index's shards."""

    recipe: Recipe | None = None
    ensemble: Ensemble | None = None
    combiner_file: str = ""
    merged: Merged | None = None
    # The next index, as far as it has come.
    reading: Reading = field(default_factory=lambda: Reading(NO_INDEX))
    # By file, as far as the latest load has come.
    shards: dict[str, Shard] = field(default_factory=dict)
    sub_models: dict[str, SubModel] = field(default_factory=dict)


class Loader:
    """Keeps the last release that it loaded, nothing older, and what it has of the next."""

    def __init__(self, database: Database, store: Store) -> None:
        self.files = ModelFiles(database, store)
        self._database = database
        self._held = _Held()
        self._loading = threading.RLock()

    def forget(self) -> None:
        self._held = _Held()

    def with_current(self, load: Callable[[tuple[int, Manifest] | None], None]) -> None:
        """If an erasure deletes files of the release meanwhile, it goes on with the next."""
        current = self._current()
        while True:
            try:
                return load(current)
            except DamagedFileError:
                tried, current = current, self._current()
                if current == tried:
                    raise

    def ranker(self, manifest: Manifest) -> Ranker:
        recipe = manifest.recipe
        if not recipe.is_indexed:
            ensemble = self.ensemble(manifest.shards, recipe)
            weights = self.files.read(manifest.combiner, recipe)
            return Ranker(OverEnsemble(ensemble, weights, recipe), recipe)
        with self._loading:
            indexed = self._indexed(manifest, serving=True)
            self._held = _Held(recipe, reading=Reading(indexed.index))
        return indexed.ranker(recipe)

    def follow(self, current: tuple[int, Manifest] | None) -> None:
        """Hold what the next round can build on."""
        if current is None:
            return
        _, manifest = current
        if manifest.recipe.is_indexed:
            self.merged(manifest)
        else:
            self.ensemble(manifest.shards, manifest.recipe)

    def merged(self, manifest: Manifest) -> Merged:
        with self._loading:
            if (held := self._held).merged and held.combiner_file == manifest.combiner.file:
                return held.merged
            shards = self.files.shards(manifest.shards, manifest.recipe, held.shards)
            merged = Merged(shards, self._indexed(manifest, serving=False).index)
            self.keep(manifest, merged)
            return merged

    def keep(self, manifest: Manifest, merged: Merged) -> None:
        shards = dict(zip((entry.file for entry in manifest.shards), merged.shards, strict=True))
        with self._loading:
            self._held = _Held(
                manifest.recipe, None, manifest.combiner.file, merged, Reading(merged.index), shards
            )

    def shards(self, entries: Sequence[FileEntry], recipe: Recipe) -> list[Shard]:
        """For a round, which may not be published, and so changes nothing that is held."""
        return self.files.shards(entries, recipe, self._held.shards.copy())

    def ensemble(self, entries: Sequence[FileEntry], recipe: Recipe) -> Ensemble:
        with self._loading:
            if (held := self._held).recipe != recipe:
                self._held = held = _Held(recipe)
            sub_models = self.files.sub_models(entries, recipe, held.sub_models)
            if held.ensemble is None or [*held.ensemble.sub_models] != sub_models:
                held.ensemble = Ensemble(sub_models, recipe, held.ensemble)
            return held.ensemble

    def _current(self) -> tuple[int, Manifest] | None:
        with self._database.read() as db:
            return current_manifest(db)

    def _indexed(self, manifest: Manifest, *, serving: bool) -> Indexed:
        root, fetch = self.files.root(manifest), partial(self.files.pieces, manifest)
        return Indexed(self._held.reading.index(root, fetch, serving=serving), root)
