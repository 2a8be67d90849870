import pytest

from tests.released.pins import RELEASES

assert RELEASES, "tests/released/pins holds no release"


@pytest.fixture(params=RELEASES)
def release(request):
    return request.param
