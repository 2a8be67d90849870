"""The command that recommends."""

from typing import Annotated

from typer import Argument, Option

from app.cli.client import Document
from app.cli.connection import Key, Url, connected
from app.cli.console import Json, show
from app.cli.tables import table
from app.config.limits import MAX_N
from app.errors import InvalidInputError, NotTrainedError


def recommend(
    user_id: Annotated[str | None, Argument()] = None,
    history: Annotated[
        list[str] | None,
        Option(metavar="ITEM", help="An item just seen. Repeat it, oldest first."),
    ] = None,
    n: Annotated[int, Option("-n", "--n", min=1, max=MAX_N, help="How many items.")] = 10,
    offset: Annotated[int, Option(min=0, max=MAX_N, help="Skip this many.")] = 0,
    exclude: Annotated[
        list[str] | None, Option(metavar="ITEM", help="Leave this item out. Repeatable.")
    ] = None,
    include_seen: Annotated[bool, Option("--include-seen", help="List seen items too.")] = False,
    url: Url = None,
    key: Key = None,
    as_json: Json = False,
) -> None:
    """Recommend items to a user, for a history, or both."""
    from app.cli.checks import check_text

    if user_id is None and not history:
        raise InvalidInputError("Give a user id, --history or both.")
    check_text("An id", user_id, *history or (), *exclude or ())
    given = {
        "user_id": user_id,
        "history": history,
        "exclude": exclude,
        "include_seen": include_seen,
    }
    with connected(url, key) as client:
        # Only what was given, which a server of an earlier release also knows.
        answer = client.recommend(
            {k: v for k, v in given.items() if v} | {"n": n, "offset": offset}
        )
    if answer["release"] is None:
        raise NotTrainedError
    show(answer, describe_list(answer, offset), as_json)


def describe_list(answer: Document, offset: int = 0) -> str:
    items = answer["items"]
    if not items:
        return f"Release {answer['release']} has no item to recommend."
    columns = 4 if any("title" in item for item in items) else 3
    rows = [
        (rank, item["item_id"], item["score"], item.get("title"))[:columns]
        for rank, item in enumerate(items, offset + 1)
    ]
    listed = table(("Rank", "Item", "Score", "Title")[:columns], rows)
    return f"{answer['source'].capitalize()} items, from release {answer['release']}:\n\n{listed}"
