"""A row's stamp in SQL, as `app.core.events` defines it."""

from typing import Any

from sqlalchemy import BigInteger, literal_column

from app.core.events import DATED, FLAG_BITS, NEGATIVE_VALUE, SECOND, UNORDERED, ZERO_VALUE

_SHIFT = 2**FLAG_BITS

STAMP: Any = literal_column(
    f"""(
        CASE
            WHEN interactions.timestamp IS NOT NULL
                THEN CAST(interactions.timestamp * {SECOND} AS bigint) * {_SHIFT} + {DATED}
            WHEN interactions.by_arrival
                THEN CAST(interactions.arrived * {SECOND} AS bigint) * {_SHIFT}
            ELSE {UNORDERED * _SHIFT}
        END + CASE
            WHEN interactions.value < 0 THEN {NEGATIVE_VALUE}
            WHEN interactions.value = 0 THEN {ZERO_VALUE}
            ELSE 0
        END
    )""",
    BigInteger,
)
