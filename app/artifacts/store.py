"""Where model files and the ledger are kept: a folder, or an S3 bucket."""

import mmap
import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol
from urllib.parse import unquote, urlsplit

from app.artifacts.mapped import Reopen
from app.errors import InvalidInputError
from app.runtime.files import create_file, creating_files

Create = Callable[[str, bytes], None]


class Store(Protocol):
    """Immutable, named blobs."""

    def create(self, name: str, content: bytes) -> None:
        """Store durably. Raises FileExistsError if the name is taken."""

    def creating(self) -> AbstractContextManager[Create]:
        """For many blobs, from any thread. Until its end they may be half written."""

    def read(self, name: str) -> bytes | None: ...

    def reopener(self, name: str, content: bytes) -> Reopen:
        """For a blob that was just read, and will be looked into many times."""

    def names(self) -> list[str]: ...

    def delete(self, name: str) -> None:
        """A name that is already gone is no error."""


class FolderStore:
    """Only `create` makes the folder, so that one which was moved away can be moved back."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def create(self, name: str, content: bytes) -> None:
        create_file(self.folder / name, content)

    def creating(self) -> AbstractContextManager[Create]:
        return creating_files(self.folder)

    def reopener(self, name: str, content: bytes) -> Reopen:
        path = self.folder / name

        def reopen() -> mmap.mmap | None:
            try:
                with path.open("rb", buffering=0) as file:
                    return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            except (FileNotFoundError, ValueError):  # the second for an empty file
                return None

        return reopen

    def read(self, name: str) -> bytes | None:
        try:
            return (self.folder / name).read_bytes()
        except FileNotFoundError:
            return None

    def names(self) -> list[str]:
        try:
            return os.listdir(self.folder)  # noqa: PTH208 - a Path for each of thousands is slow
        except FileNotFoundError:
            return []

    def delete(self, name: str) -> None:
        (self.folder / name).unlink(missing_ok=True)


def open_store(url: str, section: str, *, deletes: bool) -> Store:
    """`deletes` says that a deleted blob must really be gone."""
    parts = urlsplit(url)
    if parts.scheme == "s3":
        # boto3 is slow to import, and most deployments never need it.
        from app.artifacts.s3 import S3Store

        prefix = f"{parts.path.strip('/')}/{section}/".lstrip("/")
        return S3Store(parts.netloc, prefix, deletes=deletes)
    if parts.scheme not in ("", "file"):
        raise InvalidInputError(f"A store is a folder or an s3:// URL, not {parts.scheme}://.")
    return FolderStore(Path(unquote(parts.path) if parts.scheme else url).resolve() / section)
