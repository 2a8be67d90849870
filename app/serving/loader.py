"""Loading a release's files, and only those that changed."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace

from app.artifacts import model_file
from app.artifacts.store import Store
from app.core.ensemble import Ensemble
from app.core.manifest import FileEntry, Manifest
from app.core.models.base import Weights
from app.core.models.mix.part import Earlier
from app.core.ranking import Ranker
from app.core.recipe import Recipe
from app.db.database import Database
from app.db.releases import report_damage
from app.errors import UnavailableError


class DamagedFileError(UnavailableError):
    """A model file is missing or changed. It has been reported, and will be trained again."""


@dataclass(frozen=True)
class _Held:
    names: Sequence[str]
    recipe: Recipe
    ensemble: Ensemble
    # Of these very sub-models, and by this trainer.
    combiner: Weights | None = None


class Loader:
    """Keeps the last ensemble that it built, and nothing older."""

    def __init__(self, database: Database, store: Store) -> None:
        self._database = database
        self._store = store
        self._held: _Held | None = None
        self._loading = threading.Lock()

    def forget(self) -> None:
        self._held = None

    def ranker(self, manifest: Manifest) -> Ranker:
        ensemble = self.ensemble(manifest.shards, manifest.recipe)
        (weights,) = self.read([manifest.combiner], manifest.recipe)
        return Ranker(ensemble, weights, manifest.recipe)

    def follow(self, manifest: Manifest) -> None:
        """Hold what the next round can build on."""
        ensemble, entry = self.ensemble(manifest.shards, manifest.recipe), manifest.combiner
        is_current = entry.trainer_version == manifest.recipe.trainer_version
        if is_current and not self.held_release(manifest.recipe):
            self.keep_combiner(ensemble, *self.read([entry], manifest.recipe))

    def held_release(self, recipe: Recipe) -> Earlier | None:
        held = self._held
        if held and held.recipe == recipe and held.combiner is not None:
            return Earlier(held.ensemble, held.combiner)
        return None

    def keep_combiner(self, ensemble: Ensemble, weights: Weights) -> None:
        with self._loading:
            if self._held and self._held.ensemble is ensemble:
                self._held = replace(self._held, combiner=weights)

    def ensemble(self, entries: Sequence[FileEntry], recipe: Recipe) -> Ensemble:
        names = [entry.file for entry in entries]
        with self._loading:
            held = self._held if self._held and self._held.recipe == recipe else None
            if held and held.names == names:
                return held.ensemble
            loaded = dict(zip(held.names, held.ensemble.sub_models, strict=True)) if held else {}
            new = [entry for entry in entries if entry.file not in loaded]
            for entry, tensors in zip(new, self.read(new, recipe), strict=True):
                loaded[entry.file] = model_file.unpack(tensors)
            previous = held.ensemble if held else None
            ensemble = Ensemble([loaded[name] for name in names], recipe, previous)
            self._held = _Held(names, recipe, ensemble)
            return ensemble

    def read(self, entries: Sequence[FileEntry], recipe: Recipe) -> list[Weights]:
        found = {entry.file: model_file.load(self._store, entry, recipe) for entry in entries}
        self._report([name for name, tensors in found.items() if tensors is None])
        return [tensors for tensors in found.values() if tensors is not None]

    def confirm_stored(self, names: Sequence[str]) -> None:
        """What is held in memory may have been deleted from the store since."""
        self._report(sorted(set(names).difference(self._store.names())))

    def _report(self, damaged: list[str]) -> None:
        if damaged:
            with self._database.write() as db:
                report_damage(db, damaged)
            raise DamagedFileError(f"Model files are missing or changed: {', '.join(damaged)}")
