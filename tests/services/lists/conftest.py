import pytest

from tests.support.lab import Lab
from tests.support.shop import ENTRIES


@pytest.fixture(scope="session")
def _stocked(templates, tmp_path_factory):
    with templates.copy("sqlite", tmp_path_factory.mktemp("shop") / "home", True) as lab:
        lab.post("/v1/items", items=ENTRIES)
        yield lab


@pytest.fixture
def shop(_stocked) -> Lab:
    """`trained` with a catalogue. It is shared, so a test leaves it as it was."""
    return _stocked
