"""What a change to the product could break in benchmarks that take too long to run here."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

# In a process of its own, as tests do not import benchmarks.
BULK_LOAD = """
import sys
from pathlib import Path
from benchmarks.speed.bulk_load import bulk_load_seconds
from benchmarks.speed.datasets import Dataset
path = Path(sys.argv[1])
bulk_load_seconds(Dataset("two rows", path, None), sys.argv[2], path.parent)
"""


@pytest.mark.parametrize(("mode", "program"), [("embedded", "sqlite3"), ("production", "psql")])
def test_the_peer_of_the_import_fills_the_table_as_it_is_now(mode, program, tmp_path):
    if not shutil.which(program):
        pytest.skip(f"needs {program}")
    (path := tmp_path / "rows.csv").write_text("user_id,item_id\n1,2\n3,4\n")
    done = subprocess.run(
        [sys.executable, "-c", BULK_LOAD, path, mode],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        check=False,
    )
    assert (done.returncode, done.stderr) == (0, "")
