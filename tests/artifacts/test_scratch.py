import resource

from app.artifacts.scratch import copy_in


def test_a_copy_lasts_for_as_long_as_it_is_mapped(tmp_path):
    mapped = copy_in(tmp_path, b"content")()
    assert (mapped[:], list(tmp_path.iterdir())) == (b"content", [])


def test_two_generations_of_the_most_shards_fit_the_usual_limit_on_open_files(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, limits[1]))
    try:
        copies = [copy_in(tmp_path, b"%d" % number) for number in range(2000)]
        assert [int(reopen()[:]) for reopen in copies] == list(range(2000))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
