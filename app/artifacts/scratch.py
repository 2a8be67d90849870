"""Local copies of a bucket's files, which have no name and so cannot be left behind."""

import mmap
import resource
import weakref
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile

from app.artifacts.mapped import Reopen
from app.errors import UnavailableError

# Each copy is an open file, and a rebuild holds two generations of up to 1,000 sub-models.
OPEN_FILES = 4096


def copy_in(folder: Path, content: bytes) -> Reopen:
    """The copy goes once nothing refers to it, or with the process however that ends."""
    _allow_open_files()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with ExitStack() as unfinished:
            file = unfinished.enter_context(TemporaryFile(dir=folder))
            file.write(content)
            file.flush()
            close = unfinished.pop_all().close
    except OSError as error:
        raise UnavailableError(
            f"Cannot copy a sub-model to UNLEARND_SCRATCH_FOLDER, {folder}: {error.strerror}."
        ) from error

    def reopen() -> mmap.mmap:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    weakref.finalize(reopen, close)
    return reopen


def _allow_open_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, OPEN_FILES)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
