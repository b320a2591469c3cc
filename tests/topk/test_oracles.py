"""`search` gives what the engine would, were its similarity the policy's: on seeded bodies.

Where a policy can have no twin index, the oracle is each match's explanation with the IDF swapped.
"""

import math
import os
import re
import uuid
from collections import Counter
from dataclasses import dataclass, field
from itertools import takewhile

import pytest

from reranker import Reranker, UnsupportedError
from tests.support import by_hand
from tests.support.brute_force import IDFS, BruteForce, Rule, many
from tests.support.corpora import has_factor
from tests.support.servers.plugin import PASSED, runs_painless
from tests.support.shop_queries import (
    STORED_SCRIPT,
    STORED_TEMPLATE,
    TEMPLATE,
    ShopQueries,
    as_sent,
)
from tests.support.twins import (
    FIELDS,
    SCRIPTS,
    make_shop,
    mean_idf,
    shop,
    texts_of,
    with_every_field_counted,
)

ROUNDS = int(os.environ.get("RERANKER_TEST_ROUNDS", "1"))  # more, for a longer hunt
SEED = os.environ.get("RERANKER_TEST_SEED", "")
DOCUMENTS = shop()
PARTS = {f"{id}/{at}": p for id, d in DOCUMENTS.items() for at, p in enumerate(d["parts"])}
OTHER_TF = ("clipped(k1=2, b=0.4)", "bm25+")
# By N, which tells the fields apart in an explanation. Two that share it hold the same texts.
MEANS = {len(texts): mean_idf(texts) for texts in (texts_of(DOCUMENTS, f) for f in FIELDS)}


def close(value):
    return pytest.approx(value, rel=1e-5, abs=2e-5)


@dataclass
class Shop:
    client: object
    name: str
    twins: tuple  # their policies; an engine without Painless has none
    shards: dict = field(default_factory=dict)  # by id

    @property
    def policies(self):
        return [*(p for p in SCRIPTS if self.twins or p not in OTHER_TF), "raw"]

    def hits(self, index, body):
        body = {"_source": False} | body | {"query": with_every_field_counted(body["query"])}
        return self.client.search(index=index, body=body, search_type="dfs_query_then_fetch")[
            "hits"
        ]

    def queries(self, seed):
        if seed.endswith("script") and not self.twins:
            pytest.xfail("needs the module lang-painless")
        opensearch = "distribution" in self.client.info()["version"]
        seed = f"{SEED}{seed}{len({*self.shards.values()})}"
        return ShopQueries(seed, "derived" if opensearch else "runtime_mappings")

    def twin(self, policy):
        return f"{self.name}-{list(SCRIPTS).index(policy)}"

    def scores(self, query, policy):
        """Of every match."""
        if policy in self.twins:
            hits = self.hits(self.twin(policy), {"query": query, "size": len(DOCUMENTS)})["hits"]
            return {hit["_id"]: hit["_score"] for hit in hits}
        if "nested" in query:
            return self._nested(query["nested"], policy)
        clauses = query.get("bool", {}).get("should", ())
        if any("nested" in clause for clause in clauses):
            parts = [self.scores(clause, policy) for clause in clauses]
            return {id: sum(p.get(id, 0) for p in parts) for id in set().union(*parts)}
        hits = self.hits(self.name, {"query": query, "size": len(DOCUMENTS), "explain": True})
        formula = IDFS[policy.partition("(")[0]]
        return {
            hit["_id"]: by_hand.by_hand(hit["_explanation"], lambda n, N: formula(n, N, MEANS[N]))
            for hit in hits["hits"]
        }

    def children(self, options, policy):
        """The scores of each document's matching parts."""
        if policy in self.twins:
            body = {"query": {"nested": options}, "size": len(DOCUMENTS)}
            return {
                hit["_id"]: [part["_score"] for part in hit["inner_hits"]["parts"]["hits"]["hits"]]
                for hit in self.hits(self.twin(policy), body)["hits"]
            }
        truth = BruteForce(PARTS, ["text"], has_factor(self.client))
        children = {}
        query = {"match": {"text": options["query"]["match"]["parts.text"]}}
        for id, score in truth.scores(query, Rule(policy.partition("(")[0])).items():
            children.setdefault(id.partition("/")[0], []).append(score)
        return children

    def _nested(self, options, policy):
        children = self.children(options, policy)
        mode = {"sum": sum, "max": max, "min": min, "avg": lambda some: sum(some) / len(some)}
        return {id: mode[options["score_mode"]](scores) for id, scores in children.items()}


@pytest.fixture(scope="module", params=[1, 3], ids=["one-shard", "three-shards"])
def store(request, client):
    store = Shop(client, f"test-{uuid.uuid4().hex[:12]}", tuple(SCRIPTS) * runs_painless(client))
    if store.twins:
        script = {"lang": "painless", "source": "_score * doc['stars'].value + 1"}
        template = {"lang": "mustache", "source": TEMPLATE}
        client.put_script(id=STORED_SCRIPT, body={"script": script})
        client.put_script(id=STORED_TEMPLATE, body={"script": template})
    made = [make_shop(client, store.name, DOCUMENTS, request.param)]
    made += [make_shop(client, store.twin(p), DOCUMENTS, request.param, p) for p in store.twins]
    body = {"query": {"match_all": {}}, "size": len(DOCUMENTS), "explain": True}
    store.shards = {hit["_id"]: hit["_shard"] for hit in store.hits(store.name, body)["hits"]}
    yield store
    client.indices.delete(index=",".join(made))


def searched(store, reranker, body, policy, record=lambda what: None):
    """None where the docs say that the policy cannot be had."""
    try:
        ranking = reranker.search(as_sent(body), policy)
    except UnsupportedError as error:
        print(error)
        assert (
            (policy == "raw" and "negative _score" in str(error))
            or (policy == "raw" and "runs no scripts" in str(error) and not store.twins)
            or (policy in OTHER_TF and "child docs" in str(error))
            or re.search("only bound|no one weight|inner_hits of nested", str(error))
        )
        record("refused")
        return None
    record("checked" if ranking.exact else "inexact")
    return ranking


@pytest.fixture
def record(request, record_property):
    """Counts the checks, for `--junitxml`. A test that passes must have made some."""
    counts = Counter()
    yield lambda what: counts.update([what])
    assert counts["checked"] > 2 * counts["inexact"] or not request.node.stash[PASSED]
    for what, count in counts.items():
        record_property(what, count)


def assert_as_oracle(ranking, body, scores):
    ids, total = by_hand.finished(body, scores, DOCUMENTS)
    response = ranking.to_response()["hits"]
    assert [hit.score for hit in ranking] == close([scores[id] for id in ids])
    assert [hit.score for hit in ranking] == close([scores[hit.id] for hit in ranking])
    assert len({hit.id for hit in ranking}) == len(ids)
    assert response["total"] == {"value": total, "relation": "eq"}
    if "collapse" in body:
        assert len({hit.source["brand"] for hit in ranking}) == len(ids)
    if "sort" in body:
        first = body["sort"][0] != "_score"
        assert [h.source["stock"] * first for h in ranking] == [
            DOCUMENTS[i]["stock"] * first for i in ids
        ]
        signs = [-1] * (1 + first) + [-1 if body["sort"][-1] == {"serial": "desc"} else 1]
        rows = [[s * v for s, v in zip(signs, h["sort"], strict=True)] for h in response["hits"]]
        assert rows == sorted(rows)
        # A sort value is the engine's float32, less the constant that kept it from being negative.
        rounding = 2e-5 + 1e-6 * max(-min(scores.values(), default=0), 0)
        assert [-row[first] for row in rows] == pytest.approx(
            [hit.score for hit in ranking], rel=1e-5, abs=rounding
        )


@pytest.mark.parametrize("kind", ShopQueries.KINDS)
def test_a_query_ranks_as_on_a_twin(client, store, kind, record):
    if kind == "combined_fields" and client.info()["version"]["number"].startswith("2."):
        kind = "cross_fields"  # the nearest that OpenSearch 2 has
    reranker, queries = Reranker(client, store.name), store.queries(kind)
    for _ in range(4 * ROUNDS):
        body = {"query": queries.of(kind), "size": queries.rng.choice([1, 10, 10, 30])}
        # The engine runs combined_fields only with BM25 itself, so it has no twin.
        for policy in ["raw"] if kind == "combined_fields" else store.policies:
            print(policy, body)
            ranking = searched(store, reranker, body, policy, record)
            if ranking is not None and not (kind == "script" and policy == "raw"):
                assert_as_oracle(ranking, body, store.scores(body["query"], policy))


FUZZY = {"fuzzy": {"text": "rare"}}
TWICE = {"query": "oak oak", "type": "cross_fields", "fields": ["text", "title^2"]}
SHARING = {
    "a prefix with no hit": [FUZZY, {"match_phrase_prefix": {"text": "rare6 e"}}],
    "a prefix": [
        {"fuzzy": {"text": {"value": "yelm", "fuzziness": 2}}},
        {"match_phrase_prefix": {"text": "yew el"}},
    ],
    "synonyms": [{"fuzzy": {"syn": {"value": "yak", "fuzziness": 2}}}, {"match": {"syn": "yew"}}],
    "a repeated word": [{"multi_match": TWICE}],
}


@pytest.mark.parametrize("clauses", SHARING.values(), ids=SHARING)
def test_clauses_that_share_a_blended_term_keep_a_tight_bound(client, store, clauses):
    """A script over _score is refused under any other."""
    words = {"bool": {"should": clauses, "filter": {"range": {"stock": {"gte": 1}}}, "boost": 3}}
    scripted = {"script_score": {"query": words, "script": {"id": STORED_SCRIPT}}}
    for query in [words, scripted] if store.twins else [words]:
        for policy in "clipped", "epsilon":
            body = {"query": query, "size": 10}
            ranking = Reranker(client, store.name).search(body, policy)
            assert_as_oracle(ranking, body, store.scores(query, policy))


@pytest.mark.parametrize("other", [FUZZY, {"match": {"text": "rare9 rare8 rare59 rare58"}}])
@pytest.mark.parametrize("most", [3, 50])
def test_a_prefix_that_is_cut_short_may_share_a_term(client, store, other, most):
    prefix = {"match_phrase_prefix": {"text": {"query": "oak rare", "max_expansions": most}}}
    body = {"query": {"bool": {"should": [other, prefix]}}, "size": 30}
    for policy in "clipped", "classic", "raw":
        ranking = Reranker(client, store.name).search(body, policy)
        assert_as_oracle(ranking, body, store.scores(body["query"], policy))


@pytest.mark.parametrize(
    "text",
    ["absent +ash -fir r?re2", "ash r?re2^3", "ash r?re2 *re3", "r?re2 *re3", "ash title:(*re2)"],
)
def test_a_wildcard_is_no_term(client, store, text):
    """Elasticsearch prints it as an automaton's address."""
    query = {"query_string": {"query": text, "fields": ["title^0.5", "text^2"]}}
    whole = text == "ash r?re2 *re3"  # on Elasticsearch, which leaves no bound under epsilon
    reranker = Reranker(client, store.name, **({} if whole else {"budget": 50}))
    for policy in "clipped", "epsilon":
        ranking = reranker.search(query, policy, size=5)
        assert_as_oracle(ranking, {"size": 5}, store.scores(query, policy))


def test_a_tie_in_a_collapsed_list_is_followed_to_its_end(client, store):
    body = {"query": {"match": {"text": "oak"}}, "collapse": {"field": "brand"}}
    reranker, brands = Reranker(client, store.name), {d["brand"] for d in DOCUMENTS.values()}
    first = reranker.search(body)[0]
    assert reranker.explain(body, first.id, "clipped").places["clipped"].tie == (1, len(brands))


def test_a_clause_that_stays_whole_may_share_a_blended_term(client, store, monkeypatch):
    monkeypatch.setattr("reranker.stats.consistency.LEAF_LIMITS", [1])
    body = {"query": {"bool": {"should": [FUZZY, {"match": {"text": "rare1 rare6"}}]}}, "size": 5}
    for policy in "clipped", "epsilon":
        ranking = Reranker(client, store.name).search(body, policy)
        assert_as_oracle(ranking, body, store.scores(body["query"], policy))


@pytest.mark.parametrize("kind", ["fuzzy", "query_string"])
def test_terms_that_share_a_clause_are_still_bounded(client, store, kind, monkeypatch):
    monkeypatch.setattr("reranker.stats.consistency.LEAF_LIMITS", [6])
    reranker, queries = Reranker(client, store.name), store.queries(f"lumps{kind}")
    fixed = {"match": {"text": {"query": "oak rare1 el", "fuzziness": 2}}}
    for query in [fixed, *(queries.of(kind) for _ in range(2 * ROUNDS))]:
        for policy in store.policies:
            print(policy, query)
            ranking = reranker.search(query, policy, size=5)
            assert_as_oracle(ranking, {"size": 5}, store.scores(query, policy))


@pytest.mark.parametrize("policy", ["clipped", "epsilon", "raw"])
def test_a_batch_ranks_as_on_a_twin(client, store, policy, record):
    reranker, queries = Reranker(client, store.name), store.queries(f"batch{policy}")
    kinds = [k for k in ShopQueries.KINDS if k not in ("combined_fields", "script")]
    for _ in range(ROUNDS):
        bodies = [{"query": queries.of(kind), "size": 10} for kind in kinds]
        bodies += [queries.body(kind) for kind in ("sort", "collapse", "fields_first")]
        bodies = [
            body for body in bodies if searched(store, reranker, body, policy, record) is not None
        ]
        for body, ranking in zip(bodies, reranker.search_many(bodies, policy), strict=True):
            print(policy, body)
            record("checked" if ranking.exact else "inexact")
            assert_as_oracle(ranking, body, store.scores(body["query"], policy))


def test_an_order_that_is_exact_under_sampled_means_is_the_true_one(client, store, monkeypatch):
    monkeypatch.setattr("reranker.stats.vocabulary.SAMPLE_TOKENS", 0)
    monkeypatch.setattr("reranker.stats.vocabulary.LEAST_SAMPLE", 200)
    whole, sampled = Reranker(client, store.name), Reranker(client, store.name, exact_tokens=0)
    queries, exact = store.queries("sampled"), 0
    second = {"query": {"rescore_query": {"match": {"title": "oak box"}}}}
    bodies = [{"query": {"match": {"text": "oak rare3"}}, "rescore": second}]
    for _ in range(ROUNDS):
        bodies += [
            {"query": queries.of(k)} for k in ("match", "bool", "function_score", "boosting")
        ]
        kinds = (k for k in ShopQueries.BODIES if store.twins or k != "template")
        bodies += map(queries.body, kinds)
    for body in bodies:
        print(body)
        truth = searched(store, whole, body, "epsilon")
        if truth and (ours := sampled.search(as_sent(body), "epsilon")).exact:
            exact += 1
            scores = {hit.id: hit.score for hit in truth}  # tied hits may change places
            clear = [*takewhile(lambda hit, last=ours[-1]: hit.score != last.score, ours)]
            assert [scores.get(hit.id) for hit in clear] == [h.score for h in truth[: len(clear)]]
    assert exact


@pytest.mark.parametrize("kind", ShopQueries.BODIES)
def test_a_body_ranks_as_on_a_twin(client, store, kind, record):
    reranker, queries = Reranker(client, store.name), store.queries(kind)
    for _ in range(4 * ROUNDS):
        body = queries.body(kind)
        query = body["query"]
        if standard := body.get("retriever", {}).get("standard"):
            query = {"bool": {"must": standard["query"], "filter": standard["filter"]}}
        for policy in store.policies:
            print(policy, body)
            scores = store.scores(query, policy)
            if stages := many(body.get("rescore")):
                seconds = [
                    store.scores(stage["query"]["rescore_query"], policy) for stage in stages
                ]
                scores = by_hand.rescored(scores, store.shards, stages, seconds)
                if scores is None or min(stage["window_size"] for stage in stages) < body["size"]:
                    reranker.search(body, policy)  # the oracle is silent, but it must not fail
                    continue
                # Shards pool a blended n with the rescore's, as no two searches do.
                if len({*store.shards.values()}) > 1 and re.search("fuzz|cross|~", str(query)):
                    if policy not in store.twins:
                        continue
                    size = min(stage["window_size"] for stage in stages)
                    hits = store.hits(store.twin(policy), body | {"size": size})["hits"]
                    scores = dict.fromkeys(scores, -math.inf) | {
                        h["_id"]: h["_score"] for h in hits
                    }
                elif policy in store.twins:
                    hits = store.hits(store.twin(policy), body | {"size": len(DOCUMENTS)})["hits"]
                    scores |= {h["_id"]: h["_score"] for h in hits if scores[h["_id"]] > -math.inf}
            if (ranking := searched(store, reranker, body, policy, record)) is not None:
                assert_as_oracle(ranking, body, scores)
                assert_extras(store, ranking.to_response(), body, policy)


def assert_extras(store, response, body, policy):
    if "suggest" in body:
        plain = store.client.search(index=store.name, body={"suggest": body["suggest"]})
        assert response["suggest"] == plain["suggest"]
    for clause in (body["query"] or {}).get("bool", {}).get("should", ()):
        if "nested" in clause:
            expected = store.children(clause["nested"], policy)
            for hit in response["hits"]["hits"]:
                inner = hit["inner_hits"]["parts"]["hits"]["hits"]
                scores = sorted(expected.get(hit["_id"], []), reverse=True)
                assert [part["_score"] for part in inner] == close(scores)


@pytest.mark.parametrize("kind", [*ShopQueries.BODIES, "bool", "nested", "script"])
def test_compare_explain_and_export_agree_with_search(client, store, kind):
    reranker, queries = Reranker(client, store.name), store.queries(f"alike{kind}")
    for policy in ["clipped", "epsilon", "raw"] * ROUNDS:
        body = queries.body(kind) if kind in queries.BODIES else {"query": queries.of(kind)}
        body = {key: value for key, value in body.items() if key != "from"} | {"size": 10}
        print(policy, body)
        ranking = searched(store, reranker, body, policy)
        if not (ranking and ranking.exact):
            continue
        scores = close([hit.score for hit in ranking])
        (query,) = reranker.compare([as_sent(body)], [policy]).comparison.evidence.queries
        listed = [query.documents[at] for at in query.top[policy]]
        assert [document.places[policy].score for document in listed] == scores
        place = reranker.explain(as_sent(body), listed[-1].id, policy).places[policy]
        first, last = place.tie or (place.rank, place.rank)
        assert first <= len(listed) <= last and place.score == close(ranking[-1].score)
        try:
            export = reranker.export(policy, as_sent(body))
        except UnsupportedError as error:
            assert "Reranker.search" in str(error)
            continue
        weighted = export.steps[0].body | {"track_scores": True}
        reply = client.search(index=store.name, body=weighted, search_type="dfs_query_then_fetch")
        exported = [hit["_score"] - export.shift for hit in reply["hits"]["hits"]]
        assert exported == pytest.approx(scores.expected, rel=1e-5, abs=2e-5 + 1e-6 * export.shift)
