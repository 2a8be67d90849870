"""A row's stamp in SQL, as `app.core.events` defines it."""

from typing import Any

import numpy as np
from sqlalchemy import BigInteger, literal_column

from app.core.events import DATED, FLAG_BITS, NEGATIVE_VALUE, SECOND, UNORDERED, ZERO_VALUE, Stamps

_SHIFT = 2**FLAG_BITS


def _stamp(unordered: int) -> Any:
    return literal_column(
        f"""(
            CASE
                WHEN interactions.timestamp IS NOT NULL
                    THEN CAST(interactions.timestamp * {SECOND} AS bigint) * {_SHIFT} + {DATED}
                WHEN interactions.by_arrival
                    THEN CAST(interactions.arrived * {SECOND} AS bigint) * {_SHIFT}
                ELSE {unordered * _SHIFT}
            END + CASE
                WHEN interactions.value < 0 THEN {NEGATIVE_VALUE}
                WHEN interactions.value = 0 THEN {ZERO_VALUE}
                ELSE 0
            END
        )""",
        BigInteger,
    )


STAMP = _stamp(UNORDERED)
# As text, that of a row with no order has one digit and not twenty. No row arrives at moment 0.
SHORT_STAMP = _stamp(0)


def from_short(stamps: Stamps) -> Stamps:
    has_no_order = stamps & ~(ZERO_VALUE | NEGATIVE_VALUE) == 0
    return np.where(has_no_order, stamps + UNORDERED * _SHIFT, stamps)
