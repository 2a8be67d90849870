"""Computing on several cores, in forked processes that share this one's memory."""

import gc
import multiprocessing
import os
import signal
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable
from typing import Generic, TypeVar

from app.errors import UnavailableError

T = TypeVar("T")

# As for workers, so that a server on the same machine stays quick.
NICENESS = 10
# One process feeds them, and cannot keep more busy.
MOST_BY_DEFAULT = 8


def usable_cores() -> int:
    """On macOS, the system's libraries may crash in a forked process."""
    return min(len(os.sched_getaffinity(0)), MOST_BY_DEFAULT) if sys.platform == "linux" else 1


def results_of(tasks: Iterable[Callable[[], T]], processes: int) -> Generator[T, None, None]:
    """In order. A task may only compute: it must use no connection, and what it changes is lost.

    The first runs in this process, so that the others find its caches filled.
    """
    running: deque[_Fork[T]] = deque()
    try:
        for number, task in enumerate(tasks):
            if processes == 1 or number == 0:
                yield task()
                continue
            finished = [running.popleft().result()] if len(running) == processes else []
            running.append(_Fork(task))
            yield from finished
        while running:
            yield running.popleft().result()
    finally:
        for fork in running:
            fork.end()


class _Fork(Generic[T]):
    def __init__(self, task: Callable[[], T]) -> None:
        context = multiprocessing.get_context("fork")
        self._answer, sender = context.Pipe(duplex=False)

        def run() -> None:
            # With the parent gone, sending must end this process, and not wait for ever.
            self._answer.close()
            for quiet in (signal.SIGINT, signal.SIGPIPE):
                signal.signal(quiet, signal.SIG_DFL)
            os.nice(NICENESS)
            # A collection writes to every object, and so would copy the memory that is shared.
            gc.freeze()
            try:
                sender.send((task(), None))
            except Exception as error:
                sender.send((None, error))

        self._process = context.Process(target=run, daemon=True)
        with sender:
            self._process.start()

    def result(self) -> T:
        try:
            result, error = self._answer.recv()
        except (EOFError, OSError):
            raise UnavailableError(
                "A process of this command was killed, perhaps for lack of memory. Use fewer."
            ) from None
        finally:
            self.end()
        if error:
            raise error
        return result  # type: ignore[no-any-return]

    def end(self) -> None:
        self._process.kill()
        self._process.join()
        self._answer.close()
