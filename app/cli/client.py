"""Daily commands work on this machine's deployment or on a server, and get the same documents."""

from collections.abc import Mapping
from typing import Any, Protocol

Document = dict[str, Any]


class Client(Protocol):
    """Arguments and answers are those of the routes."""

    def erase(self, body: Mapping[str, Any]) -> Document: ...

    def await_erasure(self, erasure_id: str, seconds: float) -> Document: ...

    def recommend(self, body: Mapping[str, Any]) -> Document: ...

    def status(self) -> Document: ...

    def jobs(self, query: Mapping[str, Any]) -> Document: ...

    def report(self, query: Mapping[str, Any]) -> Document: ...
