"""Writing users' lists as CSV, JSON Lines or Parquet, a page of users at a time."""

import io
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet
from pydantic_core import to_json

from app.errors import InvalidInputError
from app.formats.spreadsheet import write_columns

# Each is the answer of a list route, with its `user_id`.
UserLists = Sequence[Mapping[str, Any]]

_COLUMNS = {
    "user_id": pa.string(),
    "rank": pa.int32(),
    "item_id": pa.string(),
    "score": pa.float64(),
    "title": pa.string(),
    "source": pa.string(),
}


class Format(NamedTuple):
    """Any process may encode a page, and one writes them. The flag: do items have `because`?"""

    encode: Callable[[UserLists, bool], bytes]
    write: Callable[[Iterable[bytes], IO[bytes], bool], None]


def format_of(path: Path) -> Format:
    lines = Format(_as_json_lines, _write_json_lines)
    formats = {
        ".csv": Format(_as_csv, _write_csv),
        ".jsonl": lines,
        ".ndjson": lines,
        ".parquet": Format(_as_arrow, _write_parquet),
    }
    if path.suffix.lower() not in formats:
        raise InvalidInputError(f"{path} must end in .csv, .jsonl or .parquet, to say its format.")
    return formats[path.suffix.lower()]


def _as_json_lines(page: UserLists, explained: bool) -> bytes:
    return b"".join(to_json(listed) + b"\n" for listed in page)


def _write_json_lines(pages: Iterable[bytes], stream: IO[bytes], explained: bool) -> None:
    stream.writelines(pages)


def _as_csv(page: UserLists, explained: bool) -> bytes:
    columns = _columns(page, explained)
    if explained:
        columns[-1] = [json.dumps(because, ensure_ascii=False) for because in columns[-1]]
    return _csv_of(columns)


def _write_csv(pages: Iterable[bytes], stream: IO[bytes], explained: bool) -> None:
    stream.write(_csv_of([[name] for name in _schema(explained).names]))
    stream.writelines(pages)


def _csv_of(columns: list[list[Any]]) -> bytes:
    write_columns(columns, text := io.StringIO(newline=""))
    return text.getvalue().encode()


def _as_arrow(page: UserLists, explained: bool) -> bytes:
    return bytes(pa.record_batch(_columns(page, explained), schema=_schema(explained)).serialize())


def _write_parquet(pages: Iterable[bytes], stream: IO[bytes], explained: bool) -> None:
    with pyarrow.parquet.ParquetWriter(stream, schema := _schema(explained)) as writer:
        for page in pages:
            if rows := pa.ipc.read_record_batch(page, schema):
                writer.write_batch(rows)


def _schema(explained: bool) -> pa.Schema:
    return pa.schema(_COLUMNS | ({"because": pa.list_(pa.string())} if explained else {}))


def _columns(page: UserLists, explained: bool) -> list[list[Any]]:
    owners = [listed for listed in page for _ in listed["items"]]
    items = [item for listed in page for item in listed["items"]]
    columns = [
        [listed["user_id"] for listed in owners],
        [place + 1 for listed in page for place in range(len(listed["items"]))],
        [item["item_id"] for item in items],
        [item["score"] for item in items],
        [item.get("title") for item in items],
        [listed["source"] for listed in owners],
    ]
    if explained:
        columns.append([[reason["item_id"] for reason in item["because"]] for item in items])
    return columns
