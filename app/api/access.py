"""Who may call a route, and how often."""

import time
from base64 import b64decode
from collections import Counter
from contextlib import suppress
from typing import Annotated, Any

from fastapi import Depends, HTTPException
from fastapi.requests import HTTPConnection
from fastapi.security import HTTPBearer

from app.api.context import ApiContext
from app.services.admin.keys import Caller, Scope


class AccessChecker:
    """Checks the key of every request under /v1, before its body is read."""

    def __init__(self, context: ApiContext) -> None:
        self._keys = context.key_checker
        self._rate = context.deployment.settings.rate_limit
        self._second = 0
        self._requests: Counter[str] = Counter()

    async def admit(self, authorization: str) -> Caller:
        for key in _offered_keys(authorization):
            if caller := await self._keys.recognise(key):
                break
        else:
            raise HTTPException(
                401,
                "Send a valid key as `Authorization: Bearer KEY`.",
                {"WWW-Authenticate": "Bearer"},
            )
        if self._rate and self._count(caller) > self._rate:
            raise HTTPException(429, f"This key may send {self._rate} requests a second.")
        return caller

    def _count(self, caller: Caller) -> int:
        """Its requests in this second. `limits` would start a thread every 10 ms to do this."""
        if (second := int(time.time())) != self._second:
            self._second, self._requests = second, Counter()
        self._requests[caller.actor] += 1
        return self._requests[caller.actor]


def _offered_keys(authorization: str) -> list[str]:
    """Privacy tools send a key as either half of Basic credentials."""
    scheme, _, credentials = authorization.partition(" ")
    if scheme.lower() == "bearer":
        return [credentials.strip()]
    if scheme.lower() == "basic":
        with suppress(ValueError):
            name, _, password = b64decode(credentials).decode("latin-1").partition(":")
            return [password, name]
    return []


class Needs(HTTPBearer):
    """Lets a key through if it has any of the scopes, and gives its name in the audit log."""

    def __init__(self, *scopes: Scope) -> None:
        super().__init__(scheme_name="ApiKey")
        self.scopes = scopes

    async def __call__(self, request: HTTPConnection) -> Any:
        caller: Caller = request.state.caller
        if not caller.may(*self.scopes):
            raise HTTPException(403, f"This key needs the scope {' or '.join(self.scopes)}.")
        return caller.actor


def needs(*scopes: Scope) -> Any:
    return Depends(Needs(*scopes))


ERASURE_READERS = [needs("erase", "read")]
Admin = Annotated[str, needs("admin")]
Eraser = Annotated[str, needs("erase")]
Ingester = Annotated[str, needs("ingest")]
