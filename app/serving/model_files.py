"""Reading a release's files, and reporting those that are missing or changed."""

from collections.abc import Collection, Sequence
from typing import NoReturn

from app.artifacts import model_file
from app.artifacts.mapped import Layout, Mapped
from app.artifacts.store import Store
from app.core.arrays import Arrays
from app.core.manifest import FileEntry, Manifest
from app.core.models.base import Weights
from app.core.models.mix.index.reading import piece_digests
from app.core.models.mix.index.shard import Shard
from app.core.recipe import Recipe
from app.db.database import Database
from app.db.releases import report_damage
from app.errors import UnavailableError

NAMES_TOLD = 10


class DamagedFileError(UnavailableError):
    """A model file is missing or changed. It has been reported, and will be trained again."""


class ModelFiles:
    def __init__(self, database: Database, store: Store) -> None:
        self._database = database
        self._store = store

    def read(self, entries: Sequence[FileEntry], recipe: Recipe) -> list[Weights]:
        found = {entry.file: model_file.load(self._store, entry, recipe) for entry in entries}
        if damaged := [name for name, tensors in found.items() if tensors is None]:
            self._report(damaged)
        return [tensors for tensors in found.values() if tensors is not None]

    def root(self, manifest: Manifest) -> Arrays:
        return model_file.arrays_of(*self.read([manifest.combiner], manifest.recipe))

    def piece(self, manifest: Manifest, number: int, digest: bytes) -> Arrays:
        name = manifest.piece_file(number)
        return model_file.checked_piece(self._store.read(name), digest) or self._report([name])

    def shards(self, entries: Sequence[FileEntry], recipe: Recipe) -> list[Shard]:
        found = {entry.file: self._shard(entry, recipe) for entry in entries}
        if damaged := [name for name, shard in found.items() if shard is None]:
            self._report(damaged)
        return [shard for shard in found.values() if shard]

    def check(self, manifest: Manifest, turn: int) -> None:
        """Each turn is that of one sub-model or the combiner, with its share of the pieces."""
        entries = [*manifest.shards, manifest.combiner]
        self.read([entries[turn % len(entries)]], manifest.recipe)
        if numbers := range(turn % len(entries), len(manifest.pieces), len(entries)):
            digests = piece_digests(self.root(manifest))
            for number in numbers:
                self.piece(manifest, number, digests[number])

    def confirm_stored(self, names: Collection[str]) -> None:
        """What is held in memory may have been deleted from the store since."""
        if missing := sorted(set(names).difference(self._store.names())):
            self._report(missing)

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
