"""Writing users' lists as CSV, JSON Lines or Parquet, a page of users at a time."""

import io
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet
from pydantic_core import to_json

from app.errors import InvalidInputError
from app.formats.spreadsheet import write_csv

# Each is the answer of a list route, with its `user_id`.
UserLists = Sequence[Mapping[str, Any]]
# The flag says whether the items have `because`.
Writer = Callable[[Iterable[UserLists], IO[bytes], bool], None]

_COLUMNS = {
    "user_id": pa.string(),
    "rank": pa.int32(),
    "item_id": pa.string(),
    "score": pa.float64(),
    "title": pa.string(),
    "source": pa.string(),
}


def writer_for(path: Path) -> Writer:
    writers = {".csv": _csv, ".jsonl": _json_lines, ".ndjson": _json_lines, ".parquet": _parquet}
    if path.suffix.lower() not in writers:
        raise InvalidInputError(f"{path} must end in .csv, .jsonl or .parquet, to say its format.")
    return writers[path.suffix.lower()]


def _json_lines(pages: Iterable[UserLists], stream: IO[bytes], explained: bool) -> None:
    for page in pages:
        stream.writelines(to_json(listed) + b"\n" for listed in page)


def _csv(pages: Iterable[UserLists], stream: IO[bytes], explained: bool) -> None:
    text = io.TextIOWrapper(stream, encoding="utf-8", newline="")
    rows = (row for page in pages for row in _rows(page, explained))
    if explained:
        rows = ((*row, json.dumps(because, ensure_ascii=False)) for *row, because in rows)
    try:
        write_csv([*_COLUMNS, "because"] if explained else list(_COLUMNS), rows, text)
    finally:
        text.detach()


def _parquet(pages: Iterable[UserLists], stream: IO[bytes], explained: bool) -> None:
    schema = pa.schema(_COLUMNS | ({"because": pa.list_(pa.string())} if explained else {}))
    with pyarrow.parquet.ParquetWriter(stream, schema) as writer:
        for page in pages:
            if columns := list(zip(*_rows(page, explained), strict=True)):
                writer.write_table(pa.table(columns, schema=schema))


def _rows(page: UserLists, explained: bool) -> Iterator[tuple[Any, ...]]:
    for listed in page:
        user_id, source = listed["user_id"], listed["source"]
        for rank, item in enumerate(listed["items"], 1):
            row = user_id, rank, item["item_id"], item["score"], item.get("title"), source
            yield (*row, [reason["item_id"] for reason in item["because"]]) if explained else row
