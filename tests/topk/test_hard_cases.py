"""Small indices on which an answer is easily wrong without a word of warning."""

import math
import warnings
from functools import partial
from itertools import pairwise

import pytest
from opensearchpy import Search

from reranker import InputError, Reranker, index_documents, rerank
from tests.support.brute_force import IDFS, BruteForce, Rule, assert_same, close
from tests.support.by_hand import by_hand
from tests.support.corpora import has_factor, make_index
from tests.support.twins import mean_idf

OAK = {"match": {"text": "oak"}}


@pytest.fixture
def factor(client):
    return 2.2 if has_factor(client) else 1


def truth_of(client, texts, fields=("text",)):
    documents = (
        texts if isinstance(texts, dict) else {str(at): {"text": t} for at, t in enumerate(texts)}
    )
    return BruteForce(documents, fields, has_factor(client))


def test_a_function_score_with_no_function_keeps_bm25(client, index_name, factor):
    texts = ["rye rye rye rye", "loaf a b c d e f g h i j k l"]
    texts += ["rye x y z"] * 12 + ["loaf q r s t u v w x y z a b c"] * 7
    match = {"match": {"text": "rye loaf"}}
    idle = {"function_score": {"query": match, "functions": [], "boost_mode": "replace"}}
    ranking = Reranker(client, make_index(client, index_name, texts)).search(
        {"bool": {"should": [match, idle]}}
    )
    assert ranking[0].score == pytest.approx(0.32958 * factor, rel=2e-5)
    assert_same(
        ranking,
        truth_of(client, texts).ranking({"bool": {"should": [match, match]}}, Rule("clipped")),
    )


def test_idfs_that_cancel_leave_a_tie_at_zero(client, index_name):
    texts = ["oak elm box"] * 2 + ["oak box yew fir ash"] + ["oak elm fig"] * 18
    texts += ["box elm fig"] * 5 + ["elm fig bay"] * 3  # 21 + 8 = 29, so the raw IDFs add up to 0
    reranker = Reranker(client, make_index(client, index_name, texts))
    one, (batched,) = reranker.search("box oak", "raw"), reranker.search_many(["box oak"], "raw")
    for ranking in one, batched, reranker.search("box oak", "raw", window=29):
        assert [(hit.id, hit.score) for hit in ranking[5:8]] == [("0", 0), ("1", 0), ("2", 0)]


def test_a_field_that_is_text_in_one_index_and_a_number_in_another(client, index_name):
    words = {
        f"a{at}": {"text": "oak" + " pad" * (at % 5), "code": "404" if at < 25 else "200"}
        for at in range(30)
    }
    words |= {"best": {"text": "fir pad", "code": "404 404"}}
    numbers = {f"b{at}": {"text": "oak elm" if at < 12 else "yew", "code": 500} for at in range(60)}
    make_index(client, f"{index_name}-a", words, {"code": {"type": "text"}})
    make_index(client, f"{index_name}-b", numbers, {"code": {"type": "long"}})
    query = {
        "bool": {
            "should": [
                {"match": {"text": "elm"}},
                {"match": {"code": {"query": "404", "boost": 3}}},
            ]
        }
    }
    truth = truth_of(
        client, words | {id: {"text": d["text"]} for id, d in numbers.items()}, ("text", "code")
    )
    for policy in ("classic", "raw", "epsilon"):
        ranking = Reranker(client, f"{index_name}-*").search(query, policy, size=3)
        assert_same(ranking, truth.ranking(query, Rule(policy)), size=3)
    assert Reranker(client, f"{index_name}-*").search(query, "classic")[0].id == "best"


def test_a_field_that_only_one_index_has(client, index_name):
    titled = {
        f"a{at}": {"text": "oak" + " pad" * (at % 4), "title": "oak" if at % 5 else "elm"}
        for at in range(20)
    }
    untitled = {f"b{at}": {"text": "oak elm" if at % 3 else "yew"} for at in range(20)}
    make_index(client, f"{index_name}-a", titled, {"title": {"type": "text"}})
    make_index(client, f"{index_name}-b", untitled)
    truth = truth_of(client, titled | untitled, ("text", "title"))
    for words in ("oak", "oak elm"):
        query = {"bool": {"should": [{"match": {"text": words}}, {"match": {"title": words}}]}}
        ranking = Reranker(client, f"{index_name}-*").search(query, "raw", size=40)
        assert_same(ranking, truth.ranking(query, Rule("raw")), size=40)


@pytest.mark.parametrize("copies", [15, 150])
def test_scores_a_millionth_apart_are_no_tie(client, index_name, copies):
    texts = [f"rare {rest}" for rest in ("a a a b", "a a b b", "a b b b") for _ in range(copies)]
    texts += ["b f f f a"] * (40 * copies // 15) + ["b f f f f"] * (60 * copies // 15)
    reranker = Reranker(client, make_index(client, index_name, texts))
    place = reranker.explain("rare a b", "0", "floor(1e-6)").places["floor(1e-06)"]
    assert (place.rank, place.tie) == (copies + 1, (copies + 1, 3 * copies))
    best = reranker.search("rare a b", "floor(1e-6)", size=3)
    assert [hit.id for hit in best] == [str(copies + at) for at in range(3)]


@pytest.mark.parametrize(
    "query", [{"match_phrase": {"text": "tv stand"}}, {"match": {"text": "television"}}]
)
@pytest.mark.parametrize("policy", ["lucene", "clipped"])
def test_synonyms_that_a_shard_lacks_make_no_exact_answer(client, index_name, query, policy):
    texts = ["tv stand a", "tv stand b", "television x", "tv y", *(f"w{at} z" for at in range(20))]
    synonyms = {"type": "synonym", "synonyms": ["tv, television"]}
    analysis = {
        "filter": {"s": synonyms},
        "analyzer": {"a": {"tokenizer": "whitespace", "filter": ["s"]}},
    }
    text = {"text": {"type": "text", "analyzer": "whitespace", "search_analyzer": "a"}}
    one = make_index(client, f"{index_name}-one", texts, text, analysis=analysis)
    whole = Reranker(client, one).search(query, policy)
    assert whole.exact
    outcomes = set()
    for salt in range(4):
        four = make_index(
            client,
            f"{index_name}-{salt}",
            texts,
            text,
            4,
            f"{{}}{salt}".format,
            analysis=analysis,
        )
        ranking = Reranker(client, four).search(query, policy)
        same = sorted(hit.score for hit in ranking) == close(sorted(hit.score for hit in whole))
        assert ranking.exact == same
        outcomes.add(same)
    assert False in outcomes


def test_rerank_keeps_the_fields_of_a_sort_first(client, index_name):
    documents = {
        str(at): {
            "text": "oak" + " pad" * (at % 5),
            "in_stock": at % 2 == 0,
            "price": at % 3,
            "serial": at % 7,
        }
        for at in range(60)
    }
    make_index(client, index_name, documents)
    sort = [{"in_stock": "desc"}, "price", "_score", {"serial": "desc"}]
    body = {"query": OAK, "sort": sort, "size": 60, "explain": True, "track_scores": True}
    response = client.search(index=index_name, body=body)
    assert [hit.engine_rank for hit in rerank(response, "lucene")] == [*range(1, 61)]

    def key(id, sign):
        source = documents[id]
        return -source["in_stock"], source["price"], sign * len(source["text"]), -source["serial"]

    reranker = Reranker(client, index_name)
    for policy, sign in [("raw", -1), ("clipped", 0)]:
        expected = sorted(key(id, sign) for id in documents)
        assert [
            key(hit.id, sign) for hit in reranker.rerank(response, policy, query=body)
        ] == expected
    ranking = rerank(response, "raw")
    assert [key(hit.id, -1)[:3] for hit in ranking] == sorted(key(id, -1)[:3] for id in documents)
    assert [hit["sort"][2] for hit in ranking.to_response()["hits"]["hits"]] == [
        hit.score for hit in ranking
    ]


def test_a_score_too_small_for_float32_to_hold_well(client, index_name, factor):
    make_index(
        client, index_name, {"1": {"text": "oak", "day": "2020-01-01"}}, {"day": {"type": "date"}}
    )
    decay = {"day": {"origin": "2022-09-27", "scale": "14d", "offset": "7d", "decay": 0.25}}
    query = {"function_score": {"query": OAK, "exp": decay}}
    response = client.search(index=index_name, body={"query": query, "explain": True})
    for policy, score in {"lucene": 5.697e-44, "clipped": 0, "raw": -2.1757e-43}.items():
        expected = pytest.approx(score * factor / 2.2, rel=0.05, abs=0)
        assert rerank(response, policy)[0].score == expected
        assert Reranker(client, index_name).search(query, policy)[0].score == expected


def test_epsilon_on_a_phrase_index(client, index_name, factor):
    if "OpenSearch" not in client.info()["tagline"]:
        pytest.xfail("Elasticsearch shows no counts of a phrase index, so the mean is refused")
    text = {"text": {"type": "text", "index_phrases": True}}
    make_index(client, index_name, ["oak table", "oak table", "elm fir ash yew"], text)
    ranking = Reranker(client, index_name).search(
        {"match_phrase": {"text": "oak table"}}, "epsilon"
    )
    assert [hit.score for hit in ranking] == pytest.approx([0.076346 * factor / 2.2] * 2, rel=2e-5)


TEXTS = ["oak table", "oak table top", "oak shelf", "oak table leg", "elm stool"]


def shingles(text):
    words = text.split()
    return " ".join(f"{first}_{second}" for first, second in pairwise(words))


@pytest.mark.parametrize("shards", [1, 2])
@pytest.mark.parametrize(
    ("mapping", "source", "query", "field", "vocabulary"),
    [
        ({"type": "search_as_you_type"}, str, {"match": {"f": "oak"}}, "f", TEXTS),
        (
            {"type": "search_as_you_type"},
            str,
            {"match": {"f._2gram": "oak table"}},
            "f._2gram",
            [*map(shingles, TEXTS)],
        ),
        ({"type": "keyword", "norms": True}, str.split, {"term": {"f": "oak"}}, "f", TEXTS),
        (
            {"type": "boolean"},
            lambda text: "oak" in text,
            {"term": {"f": True}},
            "f",
            ["T"] * 4 + ["F"],
        ),
        (
            {"type": "nested", "properties": {"t": {"type": "text", "analyzer": "english"}}},
            lambda text: [{"t": f"The {text}s"}, {"t": "oaks"}],
            {"nested": {"path": "f", "query": {"match": {"f.t": "oak"}}}},
            "f.t",
            TEXTS + ["oak"] * 5,
        ),
    ],
    ids=["as-you-type", "shingles", "keyword", "boolean", "nested"],
)
def test_epsilon_on_every_field_that_scores(
    client, index_name, shards, mapping, source, query, field, vocabulary
):
    documents = {str(at): {"f": source(text)} for at, text in enumerate(TEXTS)}
    reranker = Reranker(client, make_index(client, index_name, documents, {"f": mapping}, shards))
    ranking, engine = reranker.search(query, "epsilon"), reranker.search(query, "lucene")
    if {hit.score for hit in engine} == {1.0}:  # OpenSearch 3 gives a keyword a constant
        assert (mapping["type"], {hit.score for hit in ranking}) == ("keyword", {1.0})
        return
    mean, N = mean_idf(vocabulary), len(vocabulary)
    n = max(sum(word in text.split() for text in vocabulary) for word in ("oak", "oak_table", "T"))
    assert ranking.exact and ranking.mean_idf[field].value == pytest.approx(mean, abs=1e-9)
    scale = 0.25 * mean / math.log((N + 1) / (n + 0.5))
    assert sorted(hit.score for hit in ranking) == close(
        sorted(hit.score * scale for hit in engine)
    )


def test_search_as_you_type_is_a_text_field(client, index_name):
    client.indices.create(
        index=index_name,
        body={"mappings": {"properties": {"name": {"type": "search_as_you_type"}}}},
    )
    for text in TEXTS:
        client.index(index=index_name, body={"name": text}, refresh=True)
    reranker = Reranker(client, index_name)
    assert reranker.search("oak shelf")[0].source == {"name": "oak shelf"}
    assert "oak" in [term.text for term in reranker.audit().fields[0].saturated]


def test_a_boost_on_a_boolean_is_pointed_out_and_can_be_kept(client, index_name):
    documents = {
        str(at): {"text": "oak" + " pad" * at if at < 4 else "elm", "in_stock": at > 0}
        for at in range(10)
    }
    reranker = Reranker(
        client, make_index(client, index_name, documents, {"in_stock": {"type": "boolean"}})
    )
    in_stock = {"term": {"in_stock": {"value": True, "boost": 10}}}
    query = {"bool": {"must": OAK, "should": in_stock}}
    notes = [note.text for note in reranker.compare([query]).comparison.notes]
    assert any("in_stock" in note and 'fields="text"' in note for note in notes)
    boost = {hit.id: hit.score for hit in reranker.search(in_stock, "lucene")}
    for name, rule in {
        "clipped": Rule("clipped"),
        "raw(k1=2": Rule("raw", k1=2),
        "tfidf": Rule("tfidf"),
    }.items():
        policy = f"{name}, fields=text)" if "(" in name else f"{name}(fields=text)"
        expected = {
            id: s + boost.get(id, 0)
            for id, s in truth_of(client, documents).scores(OAK, rule).items()
        }
        assert {hit.id: hit.score for hit in reranker.search(query, policy)} == close(expected)
    with pytest.raises(InputError, match="no field 'txet'"):
        reranker.search(query, "clipped(fields=txet)")


def test_a_name_inside_a_function_score_and_a_terms_set(client, forests):
    named = {"match": {"text": {"query": "oak box", "_name": "words (a in b)"}}}
    query = {"function_score": {"query": named, "field_value_factor": {"field": "stars"}}}
    terms_set = {"terms": ["oak", "box", "yew"], "minimum_should_match_field": "stars"}
    reranker = Reranker(client, forests.one)
    ranking = reranker.search(query, "raw")
    assert_same(ranking, forests.truth.ranking(query, Rule("raw")))
    assert ranking.to_response()["hits"]["hits"][0]["matched_queries"] == ["words (a in b)"]
    truth = forests.truth.scores({"match": {"text": "oak box yew"}}, Rule("raw"))
    response = client.search(
        index=forests.one, body={"query": {"terms_set": {"text": terms_set}}, "explain": True}
    )
    assert [hit.score for hit in rerank(response, "raw")] == close(
        [truth[h.id] for h in rerank(response, "raw")]
    )


@pytest.mark.parametrize("kind", ["multi_match", "query_string", "simple_query_string"])
def test_a_field_pattern_passes_over_our_token_counts(client, index_name, kind):
    index_documents(client, index_name, ["oak 2", "elm fir", "yew ash box"])
    ranking = Reranker(client, index_name).search({kind: {"query": "oak 2", "fields": ["text*"]}})
    assert [hit.id for hit in ranking] == ["1"]


@pytest.mark.parametrize(
    "word", ["like", "inner_hits", "rewrite", "analyzer", "fuzzy", "cross_fields", "phrase"]
)
def test_a_word_of_the_dsl_is_only_a_word(engine_url, client, index_name, word):
    from reranker import connect
    from tests.support.proxy import proxy

    make_index(client, index_name, [f"i {word} rye", "i plain rye", "elm", "fir", "ash"], shards=2)

    def requests(text):
        query = {
            "bool": {
                "must": {"match": {"text": f"i {text} rye"}},
                "should": {"terms": {"text": [text]}},
            }
        }
        with proxy(engine_url) as front, connect(front.url) as watched:
            assert len(Reranker(watched, index_name).search(query)) == 2
        searches = [
            call.body for call in front.calls if b"rye" in call.body and b'"query"' in call.body
        ]
        return [body.count(b"{") for body in searches]

    assert requests(word) == requests("plain")


@pytest.mark.parametrize(
    ("query", "options"),
    [
        ({"match": {"text": {"query": "oak", "analyzer": ["english"]}}}, {}),
        ({"function_score": {"query": OAK, "script_score": "doc.x"}}, {}),
        ({"function_score": {"query": OAK, "functions": "x"}}, {}),
        ({"script_score": {"query": OAK}}, {}),
        ({"bool": {"must": "oak"}}, {}),
        ({"bool": {"must": OAK, "boost": "x"}}, {}),
        ({"match": {"text": {"query": "oak", "operator": 5}}}, {}),
        ({"match": {"text": {"query": "oak elm", "minimum_should_match": {"a": 1}}}}, {}),
        ({"multi_match": {"query": "oak", "fields": [{"a": 1}]}}, {}),
        ({"nested": {"query": OAK}}, {}),
        ({"dis_max": {"queries": 3}}, {}),
        (OAK, {"preference": 5}),
        (OAK, {"routing": ["a"]}),
        (OAK, {"indices_boost": ["x"]}),
        (OAK, {"window": "3"}),
        (OAK, {"unmatched": "maybe"}),
        (OAK, {"rescore": {"query": 3}}),
        (OAK, {"collapse": "year"}),
        (OAK, {"runtime_mappings": 3}),
        (OAK, {"track_total_hits": "x", "min_score": 0}),
        (OAK, {"sort": ["_score", "year"], "search_after": ["x", 1]}),
    ],
    ids=str,
)
def test_a_malformed_search_is_an_input_error(client, forests, query, options):
    reranker = Reranker(client, forests.one)
    with pytest.raises(InputError):
        reranker.search(query, **options)
    if not options:
        evidence = reranker.compare({"bad": query, "good": OAK}).comparison.evidence
        assert ([f.id for f in evidence.failures], [q.id for q in evidence.queries]) == (
            ["bad"],
            ["good"],
        )


def test_a_malformed_argument_is_an_input_error(client, forests):
    reranker, judged = Reranker(client, forests.one), {"1": {"d1": 1}, "2": {"d2": 1}}
    for call in (
        lambda: Reranker(client, forests.one, field=["x"]),
        lambda: reranker.compare({"q": "oak"}, judgements={"q": None}),
        lambda: reranker.sweep({"1": "oak", "2": "elm"}, judged, holdout=None),
        lambda: reranker.search("oak", 7),
    ):
        with pytest.raises(InputError):
            call()


@pytest.mark.parametrize("policy", ["clipped", "raw"])
def test_fuzzy_words_may_expand_to_nearly_all_the_clauses_allowed(client, index_name, policy):
    """Each shard expands a word to 50 terms of its own, and our query would need them all."""
    words = [letter * 4 for letter in "abcdefg"]
    texts = [f"oak {w[:3]}{one}{two}" for w in words for one in "hijklmnopq" for two in "rstuvwxyz"]
    texts += [f"{w[:3]}{one}{two}" for w in words for one in "hijklmnopq" for two in "012"]
    make_index(client, index_name, texts, shards=2)
    query = {"match": {"text": {"query": " ".join(["oak", *words]), "fuzziness": 2}}}
    body = {"query": query, "size": len(texts), "explain": True}
    hits = client.search(index=index_name, body=body, search_type="dfs_query_then_fetch")["hits"]
    idf = partial(IDFS[policy], mean=None)
    expected = sorted((by_hand(hit["_explanation"], idf) for hit in hits["hits"]), reverse=True)
    ranking = Reranker(client, index_name).search(query, policy)
    assert [hit.score for hit in ranking] == pytest.approx(expected[:10], rel=1e-5)


def test_a_keyword_with_only_doc_values_may_be_searched(client, index_name):
    sources = {str(at): {"text": "oak elm"[: 3 + 4 * (at < 2)], "tag": "a"} for at in range(6)}
    make_index(client, index_name, sources, {"tag": {"type": "keyword", "index": False}}, shards=2)
    query = {"bool": {"must": [{"match": {"text": "elm"}}, {"term": {"tag": "a"}}]}}
    for window in None, 10:
        ranking = Reranker(client, index_name).search(query, window=window)
        assert sorted(hit.id for hit in ranking) == ["0", "1"]


def test_a_negative_boost_of_zero_warns_of_nothing(client, forests):
    query = {
        "boosting": {
            "positive": OAK,
            "negative": {"range": {"year": {"gte": 1910}}},
            "negative_boost": 0,
        }
    }
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        assert Reranker(client, forests.one).compare([query]).summary["raw"].changed == 1


def test_the_response_of_the_clients_dsl_is_reranked(client, forests):
    response = Search(using=client, index=forests.one).query(OAK).extra(explain=True).execute()
    truth = forests.truth.scores(OAK, Rule("raw"))
    ranking = rerank(response, "raw")
    assert len(ranking) == 10
    assert [hit.score for hit in ranking] == close([truth[hit.id] for hit in ranking])
