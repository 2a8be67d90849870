"""asyncio's locks and futures belong to one event loop, and a process may run several."""

import asyncio
from collections.abc import Callable
from typing import Generic, TypeVar

Value = TypeVar("Value")


class PerLoop(Generic[Value]):
    def __init__(self, make: Callable[[], Value]) -> None:
        self._make = make
        # A value refers to its loop, so weak keys, as in anyio's RunVar, would never free either.
        self._values: dict[asyncio.AbstractEventLoop, Value] = {}

    def get(self) -> Value:
        loop = asyncio.get_running_loop()
        if loop not in self._values:
            for other in list(self._values):
                if other.is_closed():
                    self._values.pop(other, None)
            self._values[loop] = self._make()
        return self._values[loop]
