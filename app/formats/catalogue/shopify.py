"""Shopify's export: a product's first row has its fields, and more rows its variants and images."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from app.formats.catalogue.attributes import attribute_name, is_usable
from app.formats.catalogue.cells import Column, Columns
from app.formats.catalogue.facts import Facts, united
from app.formats.catalogue.variants import Variant, describe_by_variants

T = TypeVar("T")

NAME = "Shopify"
# Each column under its older name, then its newer one.
HANDLE = ("Handle", "URL handle")
_PRICE = ("Variant Price", "Price")
_QUANTITY = ("Variant Inventory Qty", "Inventory quantity")
_TRACKER = ("Variant Inventory Tracker", "Inventory tracker")
_POLICY = ("Variant Inventory Policy", "Continue selling when out of stock")
_PUBLISHED = ("Published", "Published on online store")
_TELLTALES = ("Variant Price", "Variant SKU", "Option1 Name", "Vendor", "Image Src", *_QUANTITY)


def recognises(columns: Columns) -> bool:
    return columns.has(*HANDLE) and columns.has(*_TELLTALES)


def complete(columns: Columns, rows: Sequence[Facts]) -> None:
    """An item is a product, or a variant if the item column is the variants' SKU."""
    sheet, options = columns.sheet, columns.sheet.source.options
    handles = columns.read(Column.words, *HANDLE)

    def of_product(cells: Sequence[T | None]) -> list[T | None]:
        said = {handle: cell for handle, cell in zip(handles, cells, strict=True) if cell}
        return [
            said.get(handle) if handle else cell or None
            for handle, cell in zip(handles, cells, strict=True)
        ]

    titles = of_product([row.title for row in rows])
    categories = of_product([row.categories for row in rows])
    type_column = () if options.categories_column else ("Type",)
    types = of_product(columns.read(Column.categories, *type_column))
    vendors = of_product(columns.read(Column.texts, "Vendor"))
    tags = of_product(columns.read(Column.lists, "Tags"))
    statuses = of_product(columns.read(Column.words, "Status"))
    published = of_product(columns.read(Column.words, *_PUBLISHED))
    variants = _variants(columns)
    for number in columns.numbered(r"option(\d)name"):
        names = of_product(columns.read(Column.texts, f"Option{number} Name"))
        values = columns.read(Column.texts, f"Option{number} Value")
        for variant, name, value in zip(variants, names, values, strict=True):
            # A product with no variants has the option "Title", which is no attribute's name.
            if name and value and is_usable(attribute_name(name)):
                variant.options[attribute_name(name)] = [value]

    has_no_id = np.array([not row.item_id for row in rows], bool)
    is_image = np.array([variant.is_silent for variant in variants], bool)
    has_no_title = np.array([row.title is None for row in rows], bool)
    sheet.drop(has_no_id & is_image & has_no_title, "it is only an image")
    of_item: defaultdict[str, list[int]] = defaultdict(list)
    for n in np.flatnonzero(sheet.kept).tolist():
        of_item[rows[n].item_id].append(n)
    for own in of_item.values():
        n, sold = own[-1], [variants[each] for each in own if not is_image[each]]
        row = rows[n]
        row.title, row.categories = titles[n], united([categories[n], types[n]]) or None
        row.set("vendor", vendors[n])
        row.set("tags", tags[n])
        describe_by_variants(row, sold)
        if "available" not in sheet and not options.available_column:
            row.available = _is_available(statuses[n], published[n], sold)


def _variants(columns: Columns) -> list[Variant]:
    variants = []
    for price, quantity, tracker, policy in zip(
        columns.read(Column.numbers, *_PRICE),
        columns.read(Column.numbers, *_QUANTITY),
        columns.read(Column.words, *_TRACKER),
        columns.read(Column.words, *_POLICY),
        strict=True,
    ):
        if tracker in ("", "false"):
            variants.append(Variant(price, None, None if price is None else True))
        elif policy in ("continue", "true"):
            variants.append(Variant(price, quantity, True))
        else:
            # A shop with several locations exports no quantities.
            variants.append(Variant(price, quantity, None if quantity is None else quantity > 0))
    return variants


def _is_available(status: str | None, published: str | None, sold: list[Variant]) -> bool | None:
    if status not in (None, "active") or published in ("false", "falsch", "faux", "0", "no"):
        return False
    if sold and all(variant.orderable is False for variant in sold):
        return False
    return True if status or published or any(variant.orderable for variant in sold) else None
