import pytest

from reranker.errors import InputError
from reranker.inputs.params import parse_params, single_params


def test_a_repeated_flag_adds_values():
    assert parse_params(["title=1, 2", "tie=.3", "title=4"]) == {"title": [1, 2, 4], "tie": [0.3]}
    assert single_params(["title=2"]) == {"title": 2}


@pytest.mark.parametrize("flag", ["title", "=1", "title=", "title=x", "title=nan", "title=1,2"])
def test_anything_else_is_refused(flag):
    with pytest.raises(InputError, match="--param"):
        single_params([flag])
