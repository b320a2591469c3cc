"""The plugin's fixture and assertions. test_installed.py runs it from another project."""

import pytest

from reranker import InputError
from reranker.testing import assert_overlap, assert_same_top, assert_top

# N = 5. `covid` has n = 4 and raw IDF ln(1.5 / 4.5) < 0; `mrna` has n = 2 and ln(3.5 / 2.5) > 0.
# So for "covid mrna" the engine starts d, b, a; raw puts b, which lacks `covid`, first and a last.
NOTES = [
    {"id": "a", "text": "covid covid covid"},
    {"id": "b", "text": "mrna and more words here"},
    {"id": "c", "text": "covid trial"},
    {"id": "d", "text": "covid mrna"},
    {"id": "e", "text": "covid ward"},
]


@pytest.fixture(scope="module")
def reranker_client(client):
    return client


@pytest.fixture
def notes(reranker_index):
    return reranker_index(NOTES)


def test_same_top_passes_on_an_unchanged_or_tied_order(notes):
    assert_same_top(notes, "mrna", {"match": {"text": "trial"}}, policies=["raw", "epsilon"])
    assert_same_top(notes, "covid", policies=["clipped"])  # all tie at 0


def test_same_top_fails_with_the_diff_and_its_cause(notes):
    with pytest.raises(AssertionError) as failure:
        assert_same_top(notes, "mrna", "covid mrna", policies=["lucene", "raw"])
    headline, report = str(failure.value).split("\n\n", 1)
    assert headline == "The top 10 changes under raw."
    assert "covid" in report and "80%" in report


def test_overlap_holds_each_query_to_the_share(notes):
    assert_overlap(notes, "covid mrna", policies=["raw"], at_least=1, size=2)
    with pytest.raises(AssertionError, match="Under raw, a query keeps 67% of its top 3"):
        assert_overlap(notes, "mrna", "covid mrna", policies=["raw"], at_least=0.7, size=3)


def test_top_checks_the_first_ids_in_order(notes):
    assert_top(notes, "covid mrna", ["d", "b", "a"])
    assert_top(notes, "covid mrna", ["b", "d"], policy="raw")
    with pytest.raises(AssertionError, match=r"are \['b', 'd'\], not \['d', 'b'\]"):
        assert_top(notes, "covid mrna", ["d", "b"], policy="raw")
    with pytest.raises(AssertionError, match=r"are \['c'\], not \['c', 'a'\]"):
        assert_top(notes, "trial", ["c", "a"])


def test_no_assertion_passes_for_want_of_something_to_compare(notes):
    with pytest.raises(AssertionError, match="'typo' matches nothing"):
        assert_same_top(notes, "mrna", "typo", policies=["raw"])
    with pytest.raises(AssertionError, match=r"failed: .*no_such_query"):
        assert_overlap(notes, "mrna", {"no_such_query": {}}, policies=["raw"], at_least=0.1)
    for call in (
        lambda: assert_same_top(notes, policies=["raw"]),
        lambda: assert_same_top(notes, "mrna", policies=[]),
        lambda: assert_overlap(notes, "mrna", policies=["raw"], at_least=0),
        lambda: assert_top(notes, "mrna", []),
        lambda: assert_top(notes, "mrna", "db"),
    ):
        with pytest.raises(InputError):
            call()


@pytest.fixture
def gone_afterwards(client):
    names = []
    yield names
    assert names and not any(client.indices.exists(index=name) for name in names)


def test_each_index_is_new_and_is_deleted(gone_afterwards, reranker_index):
    first = reranker_index(["running"], analyzer="english", shards=2).search("runs")
    second = reranker_index(["walking", "running"]).search("running")
    assert [hit.id for hit in (*first, *second)] == ["1", "2"]
    gone_afterwards += [first[0].index, second[0].index]
