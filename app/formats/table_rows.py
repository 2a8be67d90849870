"""Between a table of interactions and the canonical rows of training and evaluation."""

import numpy as np
import pyarrow as pa

from app.core.rows import Rows


def rows_of(table: pa.Table) -> Rows:
    users, items = (
        table[name].combine_chunks().dictionary_encode() for name in ("user_id", "item_id")
    )
    return Rows.from_codes(
        users.dictionary.to_pylist(),
        items.dictionary.to_pylist(),
        users.indices.to_numpy().astype(np.int64),
        items.indices.to_numpy().astype(np.int64),
    )


def table_of(rows: Rows) -> pa.Table:
    unknown = pa.nulls(rows.interactions, pa.float64())
    return pa.table(
        {
            "user_id": pa.array(rows.user_ids, pa.string()).take(rows.row_users),
            "item_id": pa.array(rows.item_ids, pa.string()).take(rows.indices),
            "value": unknown,
            "timestamp": unknown,
            "type": pa.nulls(rows.interactions, pa.string()),
        }
    )
