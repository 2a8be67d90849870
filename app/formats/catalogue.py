"""A file of item titles and availability, for `unlearnd catalogue`."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.config.limits import MAX_TITLE_LENGTH
from app.errors import InvalidInputError
from app.formats.columns import Layout, Wanted
from app.formats.files import read_sheet
from app.formats.id_cells import read_id_cells
from app.formats.options import DEFAULT_OPTIONS, ReadOptions
from app.formats.sheet import Sheet, Source, is_blank, mask, matches
from app.formats.summary import FileContents, ReadSummary

_MOVIELENS = (
    Layout("MovieLens movies.dat", r"\d+::.*::.*", "::", ("item", "title")),
    Layout("MovieLens u.item", r"\d+(\|[^|]*){4}(\|[01]){19}", "|", ("item", "title")),
)
# Besides booleans, the words of product feeds, shops and schema.org. An item that can be
# ordered is available.
_YES = (
    r"true|yes|y|t|1|1\.0|available|wahr|vrai|verdadero"
    r"|instock|limitedavailability|onlineonly|availablefororder|preorder|presale|(on)?backorder"
)
_NO = r"false|no|n|f|0|0\.0|(un|not)available|falsch|faux|falso|outofstock|soldout|discontinued"


def read_catalogue(path: Path, options: ReadOptions = DEFAULT_OPTIONS) -> FileContents:
    """item_id, title and available, one row an item. Null means that the file does not say."""
    wanted = Wanted(
        required=("item",),
        optional=("title", "available"),
        layouts=_MOVIELENS,
        more_names={"item": ("id",)},
    )
    sheet = read_sheet(Source(path, options), wanted.as_chosen_in(options))
    if "title" not in sheet and "available" not in sheet:
        raise InvalidInputError(
            f"{path}: found neither titles nor availability. Name a column title or available, "
            "or pass --title-column or --available-column."
        )
    sheet.drop_repeated_headers(*sheet.positions)
    sheet.reject(
        mask(pc.equal(sheet["item"], "")),
        "item",
        "is empty",
        f'Fill its "{sheet.name("item")}", choose another column with --item-column',
    )
    ids = read_id_cells(sheet, "item")
    facts = {"title": _titles(sheet), "available": _availability(sheet)}
    # Such as a spreadsheet's row of totals, which would become an item.
    silent = np.logical_and.reduce([mask(cells.is_null()) for cells in facts.values()])
    sheet.drop(silent, "nothing is said about the item")
    table = sheet.keep(item_id=ids, **facts)
    # Of an item's rows, the last that says something wins.
    merged = table.group_by("item_id", use_threads=False).aggregate(
        [("title", "last"), ("available", "last")]
    )
    merged = merged.select(["item_id", "title_last", "available_last"])
    return FileContents(merged.rename_columns(table.column_names), ReadSummary.of(sheet))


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
    words = pc.replace_substring_regex(
        pc.utf8_lower(sheet["available"]), r"https?://schema\.org/|[\s\p{Z}]|\b-|_", ""
    )
    yes, unsaid = matches(words, _YES), is_blank(sheet["available"])
    sheet.reject(
        ~(yes | matches(words, _NO) | unsaid),
        "available",
        "is neither true nor false, nor a word such as in stock",
        "Fix the row, pass --available-column with another column or none",
    )
    return pa.array(yes, mask=unsaid)
