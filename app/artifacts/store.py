"""Where model files and the ledger are kept: a folder, or an S3 bucket."""

from pathlib import Path
from typing import Protocol
from urllib.parse import unquote, urlsplit

from app.errors import InvalidInputError
from app.runtime.files import create_file


class Store(Protocol):
    """Immutable, named blobs."""

    def create(self, name: str, content: bytes) -> None:
        """Store durably. Raises FileExistsError if the name is taken."""

    def read(self, name: str) -> bytes | None: ...

    def names(self) -> list[str]: ...

    def delete(self, name: str) -> None:
        """A name that is already gone is no error."""


class FolderStore:
    """Only `create` makes the folder, so that one which was moved away can be moved back."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def create(self, name: str, content: bytes) -> None:
        create_file(self.folder / name, content)

    def read(self, name: str) -> bytes | None:
        try:
            return (self.folder / name).read_bytes()
        except FileNotFoundError:
            return None

    def names(self) -> list[str]:
        try:
            return [path.name for path in self.folder.iterdir()]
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
