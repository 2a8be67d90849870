"""What a release is: its files, and everything needed to train them again."""

from hashlib import sha256

from pydantic import BaseModel

from app.core.balance import balance
from app.core.recipe import Recipe

FORMAT = 1


class FileEntry(BaseModel, frozen=True):
    file: str
    digest: str
    revision: int
    trainer_version: int
    platform: dict[str, str]


class ShardEntry(FileEntry, frozen=True):
    shard: int
    users: int
    items: int
    interactions: int


class Manifest(BaseModel, frozen=True):
    format: int = FORMAT
    generation: int
    # Every erasure up to this revision is in every file.
    revision: int
    recipe: Recipe
    shards: list[ShardEntry]
    combiner: FileEntry

    @property
    def digest(self) -> str:
        """Covers the files' contents and nothing else: no time, no counter."""
        parts = [entry.digest for entry in (*self.shards, self.combiner)]
        return sha256(" ".join(parts).encode()).hexdigest()

    @property
    def balance(self) -> float:
        return balance([entry.interactions for entry in self.shards])
