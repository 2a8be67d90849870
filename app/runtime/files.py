"""Creating a file so that a reader, or a crash, sees all of it or none."""

import os
from pathlib import Path
from tempfile import NamedTemporaryFile


def create_file(path: Path, content: bytes) -> None:
    """Write a new file durably, readable by its owner alone. Raises FileExistsError."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with NamedTemporaryFile(dir=path.parent, prefix=f"{path.name}.", suffix=".partial") as partial:
        partial.write(content)
        partial.flush()
        os.fsync(partial.fileno())
        os.link(partial.name, path)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
