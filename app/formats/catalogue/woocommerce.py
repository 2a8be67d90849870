"""WooCommerce's export: a row a product, and a row for each variation, which names its parent."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from app.formats.catalogue.attributes import attribute_name, is_usable
from app.formats.catalogue.cells import Column, Columns
from app.formats.catalogue.facts import Facts
from app.formats.catalogue.variants import Variant, describe_by_variants

NAME = "WooCommerce"
# Private, a draft, and waiting for review. The export puts an apostrophe before a minus.
_NOT_PUBLISHED = ("0", "-1", "'-1", "2", "false")


def recognises(columns: Columns) -> bool:
    has_its_price = columns.has("Regular price") and not columns.has("Price")
    return has_its_price or all(map(columns.has, ("Type", "Published", "In stock?")))


def complete(columns: Columns, rows: Sequence[Facts]) -> None:
    """A variation with an id is an item too, since events may name either."""
    sheet = columns.sheet
    parents = _parents(columns)
    if not sheet.source.options.available_column:
        _hide_unpublished(columns, rows, parents)
    variants = _variants(columns, rows)
    tags, brands = columns.read(Column.lists, "Tags"), columns.read(Column.lists, "Brands")
    variations: defaultdict[int, list[Variant]] = defaultdict(list)
    for n, parent in enumerate(parents):
        row = rows[n]
        describe_by_variants(row, [variants[n]])
        row.set("tags", tags[n if parent is None else parent])
        row.set("brands", brands[n if parent is None else parent])
        if parent is not None:
            variations[parent].append(variants[n])
            row.categories = row.categories or rows[parent].categories
            for each in (row, rows[parent]):
                each.set("item_group_id", rows[parent].item_id or None)
    for parent, own in variations.items():
        # The parent lists its options itself, also those that any variation may have.
        describe_by_variants(rows[parent], [replace(variant, options={}) for variant in own])
    unnamed = [parent is not None and not rows[n].item_id for n, parent in enumerate(parents)]
    sheet.drop(np.array(unnamed, bool), "it is a variation with no id, and counts for its product")


def _parents(columns: Columns) -> list[int | None]:
    """Each row's parent's row. The column names it by its SKU, or as id:17."""
    if not columns.has("Parent"):
        return [None] * len(columns.sheet.kept)
    row_of = {sku: n for n, sku in enumerate(columns.read(Column.words, "SKU")) if sku}
    row_of |= {f"id:{id}": n for n, id in enumerate(columns.read(Column.words, "ID"))}
    return [row_of.get(parent or "") for parent in columns.read(Column.words, "Parent")]


def _hide_unpublished(columns: Columns, rows: Sequence[Facts], parents: list[int | None]) -> None:
    hidden = [
        published in _NOT_PUBLISHED or visibility == "hidden"
        for published, visibility in zip(
            columns.read(Column.words, "Published"),
            columns.read(Column.words, "Visibility in catalog"),
            strict=True,
        )
    ]
    for row, is_hidden, parent in zip(rows, hidden, parents, strict=True):
        if is_hidden or (parent is not None and hidden[parent]):
            row.available = False


def _variants(columns: Columns, rows: Sequence[Facts]) -> list[Variant]:
    now, variants = time.time(), []
    for row, regular, sale, starts, ends, stock in zip(
        rows,
        columns.read(Column.numbers, "Regular price"),
        columns.read(Column.numbers, "Sale price"),
        columns.read(Column.times, "Date sale price starts"),
        columns.read(Column.times, "Date sale price ends"),
        columns.read(Column.numbers, "Stock"),
        strict=True,
    ):
        on_sale = sale is not None and (starts or now) <= now <= (ends or now)
        variants.append(Variant(sale if on_sale else regular, stock, row.available))
    for number in columns.numbered(r"attribute(\d+)name"):
        names = columns.read(Column.texts, f"Attribute {number} name")
        lists = columns.read(Column.lists, f"Attribute {number} value(s)")
        for variant, name, values in zip(variants, names, lists, strict=True):
            if name and values and is_usable(attribute_name(name)):
                variant.options[attribute_name(name)] = values
    return variants
