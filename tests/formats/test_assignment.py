import io

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from app.errors import InvalidInputError
from app.formats.assignment import read_assignment, write_assignment

AWKWARD = ["=1+1", "'=1+1", "'x", "-5", 'a"b', "a,b", "a\nb", "\r", " ", "007", "1.0", "user_id"]
ids = st.text("'=-@\",;\t\r\n\x1a\x1f\ufeff aé1.", min_size=1, max_size=5)


@settings(max_examples=30, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.dictionaries(ids, st.integers(0, 999)))
@example(dict.fromkeys(["\ufeffa", *AWKWARD, "=" * 256], 3))
def test_every_id_survives_writing_and_reading(save, assignment):
    stream = io.StringIO()
    write_assignment(assignment.items(), stream)
    assert read_assignment(save(stream.getvalue())) == assignment


def test_a_user_may_be_repeated_with_the_same_shard(save):
    assert read_assignment(save("User ID;Shard\na;1\n\na;1\n")) == {"a": 1}


@pytest.mark.parametrize("row", ["secret,1", "b,-1", "b,1.5", "b,1000", "b,", "b,x", ",1", "b"])
def test_a_bad_row_is_named_by_line(save, row):
    with pytest.raises(InvalidInputError, match="line 3") as error:
        read_assignment(save(f"user_id,shard\nsecret,0\n{row}\n"))
    assert "secret" not in str(error.value)
    assert "--skip-bad-rows" not in str(error.value)


@pytest.mark.parametrize("content", [b"user_id,shard\n\x81\x8d,1\n", "user_id".encode("utf-16-le")])
def test_no_advice_names_a_flag_that_train_lacks(save, content):
    with pytest.raises(InvalidInputError, match=r"Save it as (UTF-8|CSV)\.$"):
        read_assignment(save(content))
