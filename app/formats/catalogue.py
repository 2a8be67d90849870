"""A file of item titles and availability, for `unlearnd catalogue`."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from app.config.limits import MAX_TITLE_LENGTH
from app.errors import InvalidInputError
from app.formats.columns import Layout, Wanted
from app.formats.files import read_sheet
from app.formats.id_cells import read_id_cells
from app.formats.options import DEFAULT_OPTIONS, ReadOptions
from app.formats.sheet import Sheet, Source, is_blank, mask, matches

_MOVIELENS = (
    Layout("MovieLens movies.dat", r"\d+::.*::.*", "::", ("item", "title")),
    Layout("MovieLens u.item", r"\d+(\|[^|]*){4}(\|[01]){19}", "|", ("item", "title")),
)
_YES = r"(?i)\s*(true|yes|y|t|1|1\.0|available|wahr|vrai|verdadero)\s*"
_NO = r"(?i)\s*(false|no|n|f|0|0\.0|unavailable|falsch|faux|falso)\s*"


def read_catalogue(path: Path, options: ReadOptions = DEFAULT_OPTIONS) -> pa.Table:
    """item_id, title and available, one row an item. Null means that the file does not say."""
    wanted = Wanted(
        required=("item",),
        optional=("title", "available"),
        chosen={"item": options.item_column},
        layouts=_MOVIELENS,
        more_names={"item": ("id",)},
    )
    sheet = read_sheet(Source(path, options), wanted)
    if "title" not in sheet and "available" not in sheet:
        raise InvalidInputError(
            f"{path}: found neither titles nor availability. Name a column title or available."
        )
    table = sheet.keep(
        item_id=read_id_cells(sheet, "item"), title=_titles(sheet), available=_availability(sheet)
    )
    # Of an item's rows, the last that says something wins.
    merged = table.group_by("item_id", use_threads=False).aggregate(
        [("title", "last"), ("available", "last")]
    )
    return merged.select(["item_id", "title_last", "available_last"]).rename_columns(
        table.column_names
    )


def _titles(sheet: Sheet) -> pa.Array:
    if "title" not in sheet:
        return pa.nulls(len(sheet.kept), pa.string())
    titles = pc.utf8_trim_whitespace(sheet["title"])
    too_long = mask(pc.greater(pc.utf8_length(titles), MAX_TITLE_LENGTH))
    sheet.reject(too_long, "title", f"is longer than {MAX_TITLE_LENGTH:,} characters")
    sheet.reject(mask(pc.match_substring(titles, "\0")), "title", "is not plain text")
    return pc.if_else(is_blank(titles), None, titles)


def _availability(sheet: Sheet) -> pa.Array:
    if "available" not in sheet:
        return pa.nulls(len(sheet.kept), pa.bool_())
    cells = sheet["available"]
    yes, unsaid = matches(cells, _YES), is_blank(cells)
    sheet.reject(~(yes | matches(cells, _NO) | unsaid), "available", "is neither true nor false")
    return pa.array(yes, mask=unsaid)
