import importlib
import subprocess
import sys

import numpy as np
import pytest

from app.core import compiled

SOURCE = """
from app.core.compiled import Int32s, kernel

@kernel
def first(values: Int32s) -> int:
    return values[0]

@kernel
def second(values: Int32s) -> int:
    return values[1]
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Imports two kernels, as a new process would."""
    (tmp_path / "two_kernels.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(tmp_path)

    def load():
        compiled._explain_the_wait.cache_clear()
        sys.modules.pop("two_kernels", None)
        return importlib.import_module("two_kernels")

    yield load
    del sys.modules["two_kernels"]


def test_only_the_first_import_compiles_and_it_says_so_once(load, caplog):
    for _ in range(2):
        assert load().second(np.array([4, 7], np.int32)) == 7
    assert [message.split(",")[0] for message in caplog.messages] == ["Compiling the model's loops"]


def test_a_kernel_refuses_an_index_beyond_its_array_and_other_types(load):
    kernels = load()
    with pytest.raises(IndexError):
        kernels.second(np.array([4], np.int32))
    with pytest.raises(TypeError):
        kernels.first(np.array([4.0]))


def test_a_kernel_is_compiled_again_when_a_helper_in_another_file_changes(tmp_path):
    package = tmp_path / "loops"
    package.mkdir()
    (package / "outer.py").write_text(
        "from app.core.compiled import kernel\nfrom loops.inner import step\n"
        "@kernel\ndef after(number: int) -> int:\n    return step(number)\n"
    )
    for size in (1, 20):
        (package / "inner.py").write_text(
            "from app.core.compiled import helper\n"
            f"@helper\ndef step(number):\n    return number + {size}\n"
        )
        asked = [sys.executable, "-c", "from loops.outer import after; print(after(1))"]
        assert int(subprocess.check_output(asked, cwd=tmp_path)) == 1 + size
