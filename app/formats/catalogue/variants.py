"""What a product takes from its variants."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from app.config.limits import MAX_LABELS
from app.formats.catalogue.facts import Facts, united


@dataclass(slots=True)
class Variant:
    price: float | None
    stock: float | None
    orderable: bool | None
    # Such as its size and its colour.
    options: dict[str, list[str]] = field(default_factory=dict)

    @property
    def is_silent(self) -> bool:
        return self == Variant(None, None, None)


def describe_by_variants(product: Facts, variants: Sequence[Variant]) -> None:
    """The lowest price and the options of those that can be ordered, or of all if none can."""
    offered = [variant for variant in variants if variant.orderable is not False] or variants
    for name in united(variant.options for variant in offered):
        values = united(variant.options.get(name) for variant in offered)
        product.set(name, values[:MAX_LABELS])
    prices = [variant.price for variant in offered if variant.price is not None]
    stocks = [max(variant.stock, 0) for variant in variants if variant.stock is not None]
    product.set("price", min(prices, default=None))
    product.set("stock", sum(stocks) if stocks else None)
