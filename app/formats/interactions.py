"""A file of interactions, for `unlearnd import` and `unlearnd evaluate`."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.errors import InvalidInputError
from app.formats.columns import Layout, Wanted
from app.formats.files import read_sheet
from app.formats.id_cells import read_id_cells
from app.formats.number_cells import Numbers, parse_numbers
from app.formats.options import DEFAULT_OPTIONS, ReadOptions
from app.formats.sheet import Sheet, Source, is_blank, mask
from app.formats.time_cells import read_time_cells
from app.runtime.plurals import counted

_ROLES = ("user", "item", "value", "timestamp")
_MOVIELENS = (
    Layout("MovieLens ratings.dat", r"[^:]+::[^:]+::[\d.]+::\d+", "::", _ROLES),
    Layout("MovieLens u.data", r"\d+\t\d+\t\d(\.\d)?\t\d+", "\t", _ROLES),
)


@dataclass(frozen=True)
class ReadSummary:
    format: str
    encoding: str | None
    # The file's name for each of user, item, value and timestamp that it has.
    columns: dict[str, str]
    lines_above_header: int
    rows_read: int
    rows_kept: int
    rows_dropped: dict[str, int]
    warnings: list[str]

    def describe(self) -> str:
        encoding = f" ({self.encoding})" if self.encoding else ""
        columns = ", ".join(f'{role} from "{name}"' for role, name in self.columns.items())
        lines = [f"Read {counted(self.rows_read, 'row')} of {self.format}{encoding}: {columns}."]
        if self.lines_above_header:
            lines.append(f"Skipped {counted(self.lines_above_header, 'line')} above the header.")
        lines += [f"Dropped {counted(n, 'row')}: {why}." for why, n in self.rows_dropped.items()]
        return "\n".join(lines + self.warnings)


@dataclass(frozen=True)
class InteractionFile:
    # user_id, item_id, value and timestamp, in the file's order and with its duplicates.
    table: pa.Table
    summary: ReadSummary


def read_interactions(path: Path, options: ReadOptions = DEFAULT_OPTIONS) -> InteractionFile:
    chosen = {
        "user": options.user_column,
        "item": options.item_column,
        "value": options.value_column,
        "timestamp": options.timestamp_column,
    }
    required = ("user", "item")
    optional = tuple(role for role in ("value", "timestamp") if chosen[role] != "none")
    chosen = {role: chosen[role] for role in required + optional}
    sheet = read_sheet(Source(path, options), Wanted(required, optional, chosen, _MOVIELENS))
    _drop_repeated_headers(sheet)
    users, items = read_id_cells(sheet, "user"), read_id_cells(sheet, "item")
    times = read_time_cells(sheet) if "timestamp" in sheet else None
    values = _read_ratings(sheet)
    table = sheet.keep(
        user_id=users,
        item_id=items,
        value=_nullable(values, len(users)),
        timestamp=_nullable(times, len(users)),
    )
    summary = ReadSummary(
        format=sheet.format,
        encoding=sheet.encoding,
        columns={role: sheet.name(role) for role in sheet.positions},
        lines_above_header=sheet.lines_above_header,
        rows_read=sheet.rows_read,
        rows_kept=len(table),
        rows_dropped=dict(sheet.dropped),
        warnings=sheet.warnings,
    )
    return InteractionFile(table, summary)


def _drop_repeated_headers(sheet: Sheet) -> None:
    """Exports joined with `cat` have a header each."""
    user, item = (pc.equal(sheet[role], sheet.name(role)) for role in ("user", "item"))
    sheet.drop(mask(pc.and_(user, item)), "repeated header")


def _read_ratings(sheet: Sheet) -> Numbers | None:
    minimum = sheet.source.options.min_rating
    if minimum is not None and not math.isfinite(minimum):
        raise InvalidInputError("--min-rating must be a finite number.")
    if "value" not in sheet:
        if minimum is not None:
            raise InvalidInputError(
                f"{sheet.source.path}: found no rating column for --min-rating. "
                "Name it with --value-column, or leave --min-rating out."
            )
        return None
    ratings = parse_numbers(sheet, "value")
    if (unread := ~np.isfinite(ratings)).any():
        sheet.reject(unread & ~is_blank(sheet["value"]), "value", "is not a finite number")
    if minimum is None:
        # Every stored interaction counts as liking the item, which these do not say.
        sheet.drop(ratings <= 0, "rating is zero or negative")
    else:
        sheet.drop(np.isnan(ratings), "rating is missing")
        sheet.drop(ratings < minimum, f"rating is below {minimum:g}")
    return ratings


def _nullable(numbers: Numbers | None, length: int) -> pa.Array:
    if numbers is None:
        return pa.nulls(length, pa.float64())
    return pa.array(numbers, from_pandas=True)  # NaN becomes null, without a copy.
