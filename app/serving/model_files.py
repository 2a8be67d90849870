"""Reading a release's files, and reporting those that are missing or changed."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import NoReturn, TypeVar

from app.artifacts import model_file
from app.artifacts.mapped import Layout, Mapped
from app.artifacts.store import Store
from app.core.arrays import Arrays
from app.core.manifest import FileEntry, Manifest
from app.core.models.base import Weights
from app.core.models.mix.index.reading import piece_digests
from app.core.models.mix.index.shard import Shard
from app.core.recipe import Recipe
from app.core.submodel import SubModel
from app.db.database import Database
from app.db.releases import report_damage
from app.errors import UnavailableError

Loaded = TypeVar("Loaded")

NAMES_TOLD = 10


class DamagedFileError(UnavailableError):
    """A model file is missing or changed. It has been reported, and will be trained again."""


class ModelFiles:
    def __init__(self, database: Database, store: Store) -> None:
        self._database = database
        self._store = store

    def read(self, entry: FileEntry, recipe: Recipe) -> Weights:
        tensors = model_file.load(self._store, entry, recipe)
        return self._report([entry.file]) if tensors is None else tensors

    def root(self, manifest: Manifest) -> Arrays:
        return model_file.arrays_of(self.read(manifest.combiner, manifest.recipe))

    def pieces(self, manifest: Manifest, digests: Mapping[int, bytes]) -> Iterator[Arrays]:
        with closing(model_file.load_pieces(self._store, manifest, digests)) as loaded:
            for name, arrays in loaded:
                yield arrays or self._report([name])

    def shards(
        self, entries: Sequence[FileEntry], recipe: Recipe, held: dict[str, Shard]
    ) -> list[Shard]:
        return self._each(entries, partial(self._shard, recipe=recipe), held)

    def sub_models(
        self, entries: Sequence[FileEntry], recipe: Recipe, held: dict[str, SubModel]
    ) -> list[SubModel]:
        return self._each(entries, partial(self._sub_model, recipe=recipe), held)

    def check(self, manifest: Manifest, turn: int) -> None:
        """Each turn is that of one sub-model or the combiner, with its share of the pieces."""
        entries = [*manifest.shards, manifest.combiner]
        self.read(entries[turn % len(entries)], manifest.recipe)
        if numbers := range(turn % len(entries), len(manifest.pieces), len(entries)):
            digests = piece_digests(self.root(manifest))
            for _ in self.pieces(manifest, {number: digests[number] for number in numbers}):
                pass

    def confirm_stored(self, names: Collection[str]) -> None:
        """What is held in memory may have been deleted from the store since."""
        if missing := sorted(set(names).difference(self._store.names())):
            self._report(missing)

    def _each(
        self,
        entries: Sequence[FileEntry],
        load: Callable[[FileEntry], Loaded | None],
        held: dict[str, Loaded],
    ) -> list[Loaded]:
        """`held`, by name, is left with these files alone, and with all that are whole."""
        names = [entry.file for entry in entries]
        for name in held.keys() - names:
            del held[name]
        for entry in entries:
            if entry.file not in held and (loaded := load(entry)) is not None:
                held[entry.file] = loaded
        if damaged := [name for name in names if name not in held]:
            self._report(damaged)
        return [held[name] for name in names]

    def _sub_model(self, entry: FileEntry, recipe: Recipe) -> SubModel | None:
        tensors = model_file.load(self._store, entry, recipe)
        return None if tensors is None else model_file.unpack(tensors)

    def _shard(self, entry: FileEntry, recipe: Recipe) -> Shard | None:
        model_file.refuse_newer_trainer(entry, recipe)
        content = self._store.read(entry.file)
        if content is None or (arrays := model_file.checked(content, entry.digest)) is None:
            return None
        layout = Layout(content, arrays)
        reopen = self._store.reopener(entry.file, content)

        def open_() -> Arrays:
            found = reopen()
            if found is None or len(found) != layout.size:
                self._report([entry.file])
            return Mapped(found, layout, short=True)

        return Shard.of(open_)

    def _report(self, damaged: list[str]) -> NoReturn:
        with self._database.write() as db:
            report_damage(db, damaged)
        more = f", and {len(damaged) - NAMES_TOLD} more" if len(damaged) > NAMES_TOLD else ""
        names = ", ".join(damaged[:NAMES_TOLD])
        raise DamagedFileError(f"Model files are missing or changed: {names}{more}")
