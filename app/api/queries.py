"""Which query parameters a route refuses, worked out from those that it declares.

An unknown one is ignored, since proxies and clients add their own, unless ignoring it would do
what the caller did not mean: list everyone's erasures for `userid`, or erase for `dry-run`.
"""

import re
from collections import Counter
from collections.abc import Sequence

from fastapi import Request
from fastapi.dependencies.utils import get_flat_params
from fastapi.params import Query
from fastapi.routing import APIRoute

from app.api.problems import invalid_field
from app.config.limits import MAX_ID_LENGTH, MAX_QUERY_NAMES

DRY_RUN = "dry_run"
NO_DRY_RUN = "This route has no dry run, and would act for real. Nothing was done."


def stem(name: str) -> str:
    """What `user_id`, `userId`, `USER-IDS`, `user_id[0]` and `user` have in common."""
    letters = re.sub(r"\[\d+\]|[\W_]", "", name[:MAX_ID_LENGTH].casefold())
    return re.sub(r"(?<=...)(ids?|s)$", "", re.sub(r"ies$", "y", letters))


class QueryRule:
    def __init__(self, route: APIRoute) -> None:
        fields = get_flat_params(route.dependant)
        # The fields of a query's model are not marked, unlike those of the path and the headers.
        self._declared = {
            field.alias
            for field in fields
            if getattr(field.field_info, "in_", Query.in_) is Query.in_
        }
        self._spelling = {stem(name): name for name in self._declared}
        self._acts = route.methods != {"GET"}

    def check(self, names: Sequence[str]) -> None:
        if DRY_RUN not in names and self._declared.issuperset(names):
            return
        given = Counter(names)
        # FastAPI's time grows with the square of their number.
        if len(given) > MAX_QUERY_NAMES:
            raise invalid_field(["query"], f"A query may have {MAX_QUERY_NAMES} different names.")
        for name, times in given.items():
            if objection := self._objection(name, times):
                raise invalid_field(["query", name], objection)

    def _objection(self, name: str, times: int) -> str | None:
        if name in self._declared:
            return "Give it once." if name == DRY_RUN and times > 1 else None
        if meant := self._spelling.get(stem(name)):
            return f"Unknown parameter. Spell it `{meant}`."
        # Where there is a dry run, anything unknown may be an attempt to ask for one.
        if DRY_RUN in self._declared:
            return f"Unknown parameter. This route takes only {', '.join(sorted(self._declared))}."
        return NO_DRY_RUN if self._acts and stem(name) == stem(DRY_RUN) else None


class QueryChecker:
    """A dependency of every route."""

    def __init__(self) -> None:
        # By identity, because a route has no hash.
        self._rules: dict[int, QueryRule] = {}

    async def __call__(self, request: Request) -> None:
        route = request.scope["route"]
        if id(route) not in self._rules:
            self._rules[id(route)] = QueryRule(route)
        self._rules[id(route)].check([name for name, _ in request.query_params.multi_items()])
