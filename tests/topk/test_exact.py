"""`search` and `rerank` against a brute force over every document, on seeded queries."""

import os

import pytest

from reranker import Reranker, UnsupportedError
from tests.support.brute_force import Rule, assert_same, close
from tests.support.corpora import RULES, Queries

ROUNDS = int(os.environ.get("RERANKER_TEST_ROUNDS", "1"))  # more, for a longer hunt
LAYOUTS = ["one", "five", "alias", "foreign"]


def cases(seed, kind, each=2):
    queries = Queries(f"{seed}-{kind}")
    for _ in range(ROUNDS * each):
        for policy, rule in RULES.items():
            yield queries.of(kind), policy, rule, queries.rng.choice([1, 10, 10, 10, 37])


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kind", Queries.KINDS)
def test_search_gives_the_true_top(client, forests, layout, kind):
    reranker = Reranker(client, getattr(forests, layout))
    for query, policy, rule, size in cases(layout, kind, each=1):
        print(policy, size, query)
        ranking = reranker.search(query, policy, size=size)
        assert ranking.exact
        assert_same(ranking, forests.truth.ranking(query, rule), size=size)


def test_a_tie_reaches_past_the_documents_with_the_rarest_terms(client, forests):
    """With k1 = 0, one that has only the commoner terms scores all that those can give."""
    options = {"fields": ["text", "title"], "type": "most_fields", "operator": "and"}
    query, policy = {"multi_match": {"query": "oak ash yew"} | options}, "clipped(k1=0)"
    ranking = Reranker(client, forests.one).search(query, policy)
    assert_same(ranking, forests.truth.ranking(query, RULES[policy]))


@pytest.mark.parametrize("kind", Queries.KINDS)
def test_rerank_gives_every_hit_its_score(any_client, forests, kind):
    reranker = Reranker(any_client, forests.foreign)
    for query, policy, rule, _ in cases("rerank", kind, each=1):
        print(policy, query)
        body = {"query": query, "size": 30, "explain": True}
        response = any_client.search(index=forests.foreign, body=body)
        ranking, truth = reranker.rerank(response, policy), forests.truth.scores(query, rule)
        assert len(ranking) == min(30, len(truth))
        assert [hit.score for hit in ranking] == close([truth[hit.id] for hit in ranking])
        assert ranking[:] == sorted(ranking, key=lambda hit: (-hit.score, hit.engine_rank))


@pytest.mark.parametrize("layout", ["one", "five"])
@pytest.mark.parametrize("policy", ["raw", "clipped", "epsilon", "raw(lengths=exact)"])
def test_unmatched_documents_score_zero_and_obey_filters(client, forests, layout, policy):
    reranker, queries = Reranker(client, getattr(forests, layout)), Queries(f"{layout}{policy}")
    for _ in range(8 * ROUNDS):
        allowed = {"filter": queries.years(), "must_not": {"term": {"text": "yew"}}}
        query = {
            "bool": {"must": queries.of(queries.rng.choice(["match", "multi_match"]))} | allowed
        }
        print(query)
        expected = forests.truth.ranking(query, RULES[policy], unmatched={"bool": allowed})
        assert_same(reranker.search(query, policy, size=25, unmatched=True), expected, size=25)


@pytest.mark.parametrize("layout", ["one", "five"])
def test_stop_words_are_dropped_from_the_query(client, forests, layout):
    reranker, queries = Reranker(client, getattr(forests, layout)), Queries(layout)
    one_left = {"match": {"text": {"query": "fir oak", "minimum_should_match": 2}}}
    for query in [one_left, *(queries.of("match") for _ in range(15 * ROUNDS))]:
        print(query)
        expected = forests.truth.ranking(query, Rule("raw", stop=("oak", "ash")))
        assert_same(reranker.search(query, "raw(stop=oak ash)"), expected)
    with pytest.raises(UnsupportedError, match="Stop words"):
        reranker.search({"match_phrase": {"text": "oak elm"}}, "raw(stop=oak)")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_named_document_gets_its_exact_rank(client, forests, layout):
    reranker, queries = Reranker(client, getattr(forests, layout)), Queries(f"ranks-{layout}")
    policies = ["raw", "clipped", "epsilon", "raw(lengths=exact)"]
    for kind in ["match", "match", "term", "bool", "multi_match", "query_string"] * ROUNDS:
        query, unmatched = queries.of(kind), kind == "match" and queries.rng.random() < 0.5
        ids = queries.rng.sample(sorted(forests.truth.documents), 3)
        print(query, ids, unmatched)
        report = reranker.compare([query], policies, size=3, documents=ids, unmatched=unmatched)
        evidence = report.comparison.evidence
        columns = [column.name for column in evidence.columns if column.kind == "policy"]
        for policy, column in zip(policies, columns, strict=True):
            truth = forests.truth.ranking(query, RULES[policy], unmatched and {"match_all": {}})
            for document in evidence.queries[0].documents:
                place = document.places[column]
                own = next((row for row in truth if row[0] == document.id), None)
                assert place.score == (own and close(own[1]))
                if own and (document.named or place.rank):
                    tied = [at for at, row in enumerate(truth, 1) if abs(row[1] - own[1]) < 1e-9]
                    assert (place.tie or (place.rank, place.rank)) == (tied[0], tied[-1])
                    assert truth[place.rank - 1][1:] == close(own[1:])


@pytest.mark.parametrize("policy", ["clipped", "clipped(k1=0)"])
@pytest.mark.parametrize(
    "query",
    [
        {"bool": {"should": [{"term": {"text": "oak"}}, {"match_phrase": {"text": "fir absent"}}]}},
        {
            "bool": {
                "must": {"term": {"text": "oak"}},
                "should": {"match": {"text": {"query": "fir rare3 rare4", "operator": "and"}}},
            }
        },
        {
            "function_score": {
                "query": {"match": {"text": {"query": "oak ash", "boost": 9}}},
                "field_value_factor": {"field": "stars"},
                "boost_mode": "min",
            }
        },
    ],
)
def test_the_engines_best_fill_a_tie_at_zero(client, forests, policy, query):
    ranking = Reranker(client, forests.one).search(query, policy)
    assert ranking[-1].score == 0
    assert_same(ranking, forests.truth.ranking(query, RULES[policy]))


@pytest.mark.parametrize("role", ["must", "filter", "must_not"])
def test_a_shard_that_a_range_rules_out_still_counts(client, forests, role):
    years = {"lte": 1981} if role == "must_not" else {"gte": 1982, "lte": 1985}
    query = {"bool": {"should": {"match": {"text": "box oak"}}, role: {"range": {"year": years}}}}
    for policy in ("lucene", "raw"):
        ranking = Reranker(client, forests.five).search(query, policy)
        assert_same(ranking, forests.truth.ranking(query, RULES[policy]))
