"""Commands that bring data in."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from app.cli.console import Json, note, opened, progress_bar, show
from app.cli.file_options import File, reads_a_file
from app.formats.options import ReadOptions
from app.runtime.plurals import counted

if TYPE_CHECKING:
    import pyarrow as pa

    from app.formats.summary import FileContents
    from app.services.data.ingest import Ingested


@reads_a_file()
def import_file(file: File, options: ReadOptions, as_json: Json = False) -> None:
    """Add a file's interactions: all rows or none."""
    read = read_and_describe(file, options)
    outcome = import_with_progress(read.table)
    text = f"Stored {counted(outcome.stored, 'interaction')}."
    if repeats := outcome.accepted - outcome.stored:
        text += f" Found {counted(repeats, 'repeat')}, of rows in the file or already stored."
    if outcome.suppressed:
        text += f" Dropped {outcome.suppressed:,} that concern something erased."
    show(outcome.model_dump() | {"read": read.summary}, text, as_json)


def read_and_describe(file: Path, options: ReadOptions) -> "FileContents":
    from app.formats.interactions import read_interactions

    read = read_interactions(file, options)
    note(read.summary.describe())
    return read


def import_with_progress(table: "pa.Table") -> "Ingested":
    from app.services.audit import COMMAND_LINE
    from app.services.data.imports import import_table

    with opened() as deployment, progress_bar() as bar:
        task = bar.add_task("Importing", total=table.num_rows)
        return import_table(deployment, table, COMMAND_LINE, partial(bar.advance, task))


@reads_a_file(
    "item_column",
    "title_column",
    "available_column",
    "categories_column",
    "published_column",
    "attribute_columns",
    "date_format",
    "skip_bad_rows",
    "separator",
    "encoding",
    "ids_as_written",
)
def catalogue(
    file: File,
    options: ReadOptions,
    replace: Annotated[
        bool, Option("--replace", help="Clear what the file does not say about its items.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Set items' titles, availability, categories and attributes from a file."""
    from app.formats.catalogue import read_catalogue
    from app.services.audit import COMMAND_LINE
    from app.services.data.catalogue import update_catalogue

    read = read_catalogue(file, options)
    note(read.summary.describe())
    if read.attributes:
        note(f"Attributes: {', '.join(read.attributes)}.")
    changes = [
        (i.item_id, i.title, i.available, i.categories, i.attributes, i.published_at)
        for i in read.items
    ]
    with opened() as deployment:
        outcome = update_catalogue(deployment, changes, COMMAND_LINE, replace)
    text = f"Updated {counted(outcome.accepted, 'item')}."
    if outcome.suppressed:
        text += f" Dropped {outcome.suppressed:,} that were erased."
    show(
        outcome.model_dump() | {"read": read.summary, "attributes": read.attributes}, text, as_json
    )


def migrate(
    adopt_store: Annotated[
        bool, Option("--adopt-store", help="Write a new ledger from the database, if it is lost.")
    ] = False,
) -> None:
    """Bring the database up to date. Every other command does so too."""
    with opened(adopt_store=adopt_store):
        note("The database is up to date.")
