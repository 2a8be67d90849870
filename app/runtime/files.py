"""Creating a file so that a reader, or a crash, sees all of it or none."""

import os
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile


def create_file(path: Path, content: bytes) -> None:
    """Write a new file durably, readable by its owner alone. Raises FileExistsError."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with NamedTemporaryFile(
        dir=path.parent, prefix=f"{path.name}.", suffix=".partial"
    ) as unfinished:
        unfinished.write(content)
        unfinished.flush()
        os.fsync(unfinished.fileno())
        os.link(unfinished.name, path)
    _sync(path.parent)


def create_files(folder: Path, contents: Iterable[tuple[str, bytes]]) -> None:
    """For files that nothing reads before this returns. Syncing them last saves the disk work."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    paths = []
    for name, content in contents:
        paths.append(folder / name)
        with open(paths[-1], "xb", opener=partial(os.open, mode=0o600)) as file:
            file.write(content)
    for path in (*paths, folder):
        _sync(path)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
