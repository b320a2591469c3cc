import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reranker.errors import InputError
from reranker.inputs.joining import joined


@pytest.mark.parametrize(
    ("asked", "judged", "expected"),
    [
        ("051 099 100", "51 99 100", "051 099 100"),
        ("51 MB7", "051 MB007", "51 MB7"),
        ("007 7", "7", "7"),
        ("007 07", "7", "7"),  # either could be meant
        ("7", "007 07", "007 07"),
        ("1.5 10", "1.05 100", "1.05 100"),
    ],
)
def test_padding_is_ignored_where_it_leaves_no_doubt(asked, judged, expected):
    grades = {key: {"a": grade} for grade, key in enumerate(judged.split())}
    found = joined(dict.fromkeys(asked.split(), "rye"), grades)
    assert found == {key: {"a": grade} for grade, key in enumerate(expected.split())}


def test_a_text_that_is_a_number_is_not_taken_for_an_id():
    judged = {"oak": {"a": 1}, "elm": {"b": 1}, "3": {"c": 1}}
    found = joined({"1": "oak", "2": "elm", "3": "ash"}, judged)
    assert found == {"1": {"a": 1}, "2": {"b": 1}, "3 (judged)": {"c": 1}}


@pytest.mark.parametrize("judgements", [{"q": None}, ["q"], {"q": ["a"]}])
def test_other_shapes_are_refused(judgements):
    with pytest.raises(InputError, match="must map"):
        joined({"q": "rye"}, judgements)


KEYS = st.text("01aA ", min_size=1, max_size=2)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.dictionaries(KEYS, KEYS, max_size=5), st.lists(KEYS, unique=True, max_size=5))
def test_no_judgement_is_lost(queries, keys):
    found = joined(queries, {key: {key: 1} for key in keys})
    assert {id_ for grades in found.values() for id_ in grades} == set(keys)
