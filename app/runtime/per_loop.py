"""asyncio's locks and futures belong to one event loop, and a process may run several."""

from collections.abc import Callable
from typing import Generic, TypeVar

from anyio.lowlevel import RunVar

Value = TypeVar("Value")


class PerLoop(Generic[Value]):
    def __init__(self, make: Callable[[], Value]) -> None:
        self._make = make
        self._value: RunVar[Value] = RunVar("per loop")

    def get(self) -> Value:
        try:
            return self._value.get()
        except LookupError:
            self._value.set(made := self._make())
            return made
