import pytest

from tests.released.pin_files import RELEASES

assert RELEASES, "tests/released/pins holds no release"


@pytest.fixture(params=RELEASES)
def release(request):
    return request.param
