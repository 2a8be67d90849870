import pytest

from app.runtime.files import wait_for_each


@pytest.mark.parametrize("count", [0, 3, 101])
def test_each_file_has_one_call(count):
    names, called = [str(number) for number in range(count)], []
    wait_for_each(called.append, names)
    assert sorted(called, key=int) == names


@pytest.mark.parametrize("count", [3, 101])
def test_one_failure_is_raised(tmp_path, count):
    paths = [tmp_path / str(number) for number in range(count)]
    for path in paths[:-1]:
        path.touch()
    with pytest.raises(FileNotFoundError):
        wait_for_each(lambda path: path.unlink(), paths)
