"""Each database's own fastest way to fill our `interactions` table, from a file of ready keys."""

import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.csv

from app.db.tables import interactions
from benchmarks.speed.datasets import Dataset
from tests.support.stack import stack_in


def bulk_load_seconds(dataset: Dataset, mode: str, work: Path) -> float:
    with TemporaryDirectory(dir=work) as folder, stack_in(mode, folder) as stack:
        stack.run("migrate")
        keys = Path(folder) / "keys.csv"
        table = pyarrow.csv.read_csv(dataset.path)
        table = table.append_column("batch", pa.array(np.ones(len(table), np.int64)))
        if mode == "production":
            copy = f"\\copy interactions (user_key, item_key, batch) FROM '{keys}' (FORMAT csv)"
            command = ["psql", "-q", stack.environment["UNLEARND_DATABASE_URL"], "-c", copy]
        else:
            # .import cannot leave columns out.
            for column in interactions.columns[table.num_columns :]:
                cells = pa.nulls(len(table)) if column.nullable else pa.repeat(0, len(table))
                table = table.append_column(column.name, cells)
            command = [
                "sqlite3",
                stack.home / "unlearnd.db",
                f".import --csv '{keys}' interactions",
            ]
        pyarrow.csv.write_csv(table, keys, pyarrow.csv.WriteOptions(include_header=False))
        started = time.perf_counter()
        subprocess.run(command, check=True)
        return time.perf_counter() - started
