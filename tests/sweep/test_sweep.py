import json
import random
import shlex
import subprocess
import sys

import ir_measures
import numpy as np
import pytest

from reranker import InputError, LimitError, Reranker
from reranker.cluster.connect import connect
from reranker.inputs.judgements import read_judgements
from reranker.inputs.queries import read_queries
from reranker.inputs.template import Template
from reranker.sweep import grid_scores
from reranker.sweep.measures import Judge
from tests.support.brute_force import Rule, stored
from tests.support.corpora import Queries, forest, make_index
from tests.support.proxy import Reply, proxy

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def measured(measure, rankings, judgements, ids):
    run = {id: {doc: -float(rank) for rank, doc in enumerate(rankings[id])} for id in ids}
    values = ir_measures.iter_calc([measure], {id: judgements[id] for id in ids}, run)
    return sum(found.value for found in values) / len(ids)


def check_cells(sweep, truth, clauses, judgements, rules=None):
    """`clauses` gives the queries from a cell's params."""
    for cell in [sweep.baseline, *sweep.cells]:
        extra = (rules or {}).get(cell.policy, {})
        rule = Rule(cell.policy.partition("(")[0], cell.k1, cell.b, **extra)
        rankings = {
            id: [row[0] for row in truth.ranking(clause, rule)[:10]]
            for id, clause in clauses(**cell.params).items()
        }
        expected = [
            measured(ir_measures.nDCG @ 10, rankings, judgements, ids)
            for ids in (sweep.tuning_queries, sweep.held_out_queries)
        ]
        assert [cell.tuning, cell.held_out] == pytest.approx(expected), cell


@pytest.fixture(scope="module")
def made(forests):
    generate = Queries("sweep")
    queries = {str(at): generate.words(2) + " yew" for at in range(12)}
    # By length, so that documents that tie in everything have one grade, in whatever order.
    lengths = {id: stored(len(tokens)) for id, tokens in forests.truth.tokens["text"].items()}
    return queries, {id: {d: (n + int(id)) % 3 for d, n in lengths.items()} for id in queries}


@pytest.fixture
def as_if_large(monkeypatch):
    monkeypatch.setattr(grid_scores, "_SCORES_AT_ONCE", 1)
    monkeypatch.setattr(grid_scores, "_MANY_RIVALS", 1)


@pytest.mark.usefixtures("as_if_large")
@pytest.mark.parametrize("layout", ["one", "foreign"])
def test_every_cell_equals_a_brute_force(client, forests, made, layout):
    queries, judgements = made
    policies = {
        "raw": {},
        "clipped": {},
        "tfidf": {},
        "epsilon(lengths=exact)": {"exact": True},
        'atire(stop="oak")': {"stop": ("oak",)},
    }
    sweep = Reranker(client, getattr(forests, layout)).sweep(
        queries, judgements, list(policies), k1=[0, 2], b=[0.1, 1]
    )
    assert len(sweep.cells) == 17
    assert not sweep.notes
    clauses = {id: {"match": {"text": text}} for id, text in queries.items()}
    check_cells(sweep, forests.truth, lambda: clauses, judgements, policies)
    assert sweep.winner.tuning == max(cell.tuning for cell in sweep.cells)
    assert sweep.difference.mean == pytest.approx(sweep.winner.held_out - sweep.baseline.held_out)
    assert sorted(sweep.tuning_queries + sweep.held_out_queries) == sorted(queries)


@pytest.mark.usefixtures("as_if_large")
def test_of_many_equal_documents_the_first_rank_first(client, index_name):
    make_index(client, index_name, ["oak elm"] * 300 + ["oak oak", "fir"])
    judgements = {"1": {"1": 1}, "2": {"10": 1}}
    sweep = Reranker(client, index_name).sweep(["oak", "oak"], judgements, "clipped", measure="mrr")
    assert {cell.tuning + cell.held_out for cell in sweep.cells} == {1 / 3}


def test_the_winners_text_gives_its_score_through_search(client, data, public_index):
    queries, judgements = (
        read_queries(data / "med/queries.jsonl"),
        read_judgements(data / "med/qrels.tsv"),
    )
    reranker = Reranker(client, public_index("med", "rank_bm25"))
    sweep = reranker.sweep(queries, judgements, ["rank_bm25"], measure="map", size=20)
    ids = sweep.held_out_queries
    found = reranker.search_many([queries[id] for id in ids], sweep.winner.setting, size=20)
    rankings = {id: [hit.id for hit in ranking] for id, ranking in zip(ids, found, strict=True)}
    assert sweep.winner.held_out == pytest.approx(
        measured(ir_measures.AP @ 20, rankings, judgements, ids)
    )


def test_a_field_too_large_to_read_offers_a_window(client, forests, made):
    reranker = Reranker(client, forests.five, exact_tokens=100)
    with pytest.raises(LimitError, match="window"):
        reranker.sweep(*made, ["clipped"])
    assert reranker.sweep(*made, ["clipped"], window=20).notes[-1].startswith("Approximate")


def test_judgements_that_match_nothing_are_refused(client, forests, made):
    queries, judgements = made
    reranker = Reranker(client, forests.one)
    with pytest.raises(InputError, match="at least two"):
        reranker.sweep(queries, {"other": {"d1": 1}})
    with pytest.raises(InputError, match="matches a document"):
        reranker.sweep(queries, {id: {"other": 1} for id in judgements})
    with pytest.raises(InputError, match="finds a relevant document"):
        reranker.sweep(queries, {id: {"other": 1} for id in judgements}, "raw", window=20)


@pytest.mark.parametrize("layout", ["five", "alias"])
def test_scores_and_text_give_the_same_frequencies(engine_url, forests, made, layout):
    def forbid_scripts(call, forward):
        return Reply.of({"error": "no"}, 400) if b"scripted_metric" in call.body else forward(call)

    index = getattr(forests, layout)
    with proxy(engine_url, forbid_scripts) as front, connect(front.url) as strict:
        from_text = Reranker(strict, index).sweep(*made, ["raw", "clipped"])
    assert any(b"scripted_metric" in call.body for call in front.calls)
    with proxy(engine_url) as front, connect(front.url) as client:
        assert Reranker(client, index).sweep(*made, ["raw", "clipped"]) == from_text
    assert not any(b'"sort":"_doc"' in call.body for call in front.calls)


def two_fields(text, title, tie):
    fields = [f"title^{title}", "text"]
    return {"multi_match": {"query": text, "fields": fields, "tie_breaker": tie}}


def shop(text, title, phrase, least):
    words = {"match": {"text": {"query": text, "minimum_should_match": least}}}
    should = [
        {"match": {"title": {"query": text, "boost": title}}},
        {"match_phrase": {"text": {"query": text, "boost": phrase}}},
        {"range": {"year": {"gte": 1950}}},
    ]
    query = {
        "bool": {"must": words, "should": should, "filter": {"range": {"year": {"lte": 1990}}}}
    }
    return {"function_score": {"query": query, "field_value_factor": {"field": "stars"}}}


@pytest.mark.usefixtures("as_if_large")
@pytest.mark.parametrize("layout", ["one", "foreign"])
@pytest.mark.parametrize(
    ("clause", "params"),
    [
        (two_fields, {"title": [1, 0, 3], "tie": [0, 0.3, 1]}),
        (shop, {"title": [2, 0.5], "phrase": [1, 5], "least": [1, 2]}),
    ],
)
def test_a_templates_cells_equal_a_brute_force(client, forests, made, layout, clause, params):
    queries, judgements = dict(list(made[0].items())[:5]), made[1]
    template = clause("{{query}}", **{slot: f"{{{{{slot}}}}}" for slot in params})
    sweep = Reranker(client, getattr(forests, layout)).sweep(
        queries, judgements, ["raw", "epsilon"], k1=2, b=0.3, template=template, params=params
    )
    assert not any("took a search" in note for note in sweep.notes)
    assert sweep.baseline.params == {slot: values[0] for slot, values in params.items()}
    assert len(sweep.cells) == 2 * np.prod([len(values) for values in params.values()])

    def clauses(**numbers):
        return {id: clause(text, **numbers) for id, text in queries.items()}

    check_cells(sweep, forests.truth, clauses, judgements)


@pytest.mark.parametrize("kind", Queries.KINDS)
def test_dsl_queries_equal_a_brute_force(client, forests, made, kind):
    generate = Queries(f"sweep {kind}")
    queries = {id: generate.of(kind) for id in made[0]}
    sweep = Reranker(client, forests.one).sweep(
        queries, made[1], ["raw", "clipped"], k1=[0.5, 2], b=0.3
    )
    assert not any("reproduce" in note for note in sweep.notes)
    check_cells(sweep, forests.truth, lambda: queries, made[1])


@pytest.mark.parametrize(
    ("template", "policy", "searched"),
    [
        (
            {"multi_match": {"type": "cross_fields", "fields": ["text", "title^{{x}}"]}},
            "raw",
            False,
        ),
        ({"simple_query_string": {"fields": ["text", "title^{{x}}"]}}, "epsilon", False),
        ({"multi_match": {"fields": ["text", "title^{{x}}"]}}, "rank_bm25", False),
        ({"multi_match": {"fields": ["text", "title^{{x}}"]}}, 'raw(fields="title")', False),
        ({"multi_match": {"fields": ["text", "title^{{x}}"]}}, "bm25+", False),
        ({"simple_query_string": {"fields": ["text^{{x}}"]}}, "bm25s(bm25l)", False),
        ({"multi_match": {"fields": ["text", "title^{{x}}"]}}, 'raw(stop="oak")', True),
        (
            {"multi_match": {"fields": ["text^{{x}}"], "minimum_should_match": "2<-34%"}},
            "raw",
            False,
        ),
    ],
)
def test_cells_equal_searches(client, forests, made, template, policy, searched):
    queries, judgements = made
    [(kind, options)] = template.items()
    template = Template({kind: options | {"query": "{{query}}"}})
    reranker = Reranker(client, forests.one)
    sweep = reranker.sweep(*made, policy, k1=2, b=0.3, template=template, params={"x": [2, 0.5]})
    assert any("took a search" in note for note in sweep.notes) == searched
    check_against_searches(reranker, sweep, template, queries, judgements)


@pytest.mark.parametrize("layout", ["five", "alias"])
def test_ties_across_shards_fall_as_in_a_search(client, forests, made, layout):
    template = Template(two_fields("{{query}}", "{{title}}", 0))
    reranker = Reranker(client, getattr(forests, layout))
    sweep = reranker.sweep(
        *made, ["lucene", "raw"], k1=2, b=0.3, template=template, params={"title": [1, 9]}
    )
    assert not any("took a search" in note for note in sweep.notes)
    check_against_searches(reranker, sweep, template, *made)


def check_against_searches(reranker, sweep, template, queries, judgements):
    ids = sweep.tuning_queries
    for cell in sweep.cells:
        clauses = [template.bind(cell.params).fill(queries[id]) for id in ids]
        found = zip(ids, reranker.search_many(clauses, cell.setting), strict=True)
        rankings = {id: [hit.id for hit in ranking] for id, ranking in found}
        expected = measured(ir_measures.nDCG @ 10, rankings, judgements, ids)
        assert cell.tuning == pytest.approx(expected)


def test_a_body_that_postings_cannot_score_takes_searches(client, forests, made):
    queries, judgements = made
    template = {"query": {"match": {"text": "{{query}}"}}, "collapse": {"field": "year"}}
    sweep = Reranker(client, forests.one).sweep(*made, "raw", k1=2, b=0.3, template=template)
    assert sweep.notes == ["Each setting took a search for 12 queries, because of its `collapse`."]
    rankings = {}
    for id, text in queries.items():
        years = {}
        for doc, *_ in forests.truth.ranking({"match": {"text": text}}, Rule("raw", 2, 0.3)):
            years.setdefault(forests.truth.documents[doc]["year"], doc)
        rankings[id] = list(years.values())[:10]
    expected = measured(ir_measures.nDCG @ 10, rankings, judgements, sweep.tuning_queries)
    assert sweep.winner.tuning == pytest.approx(expected)


def test_a_boost_on_a_common_flag_and_synonyms_equal_searches(client, index_name):
    synonyms = {"type": "synonym_graph", "synonyms": ["elm, fir"]}
    analysis = {
        "filter": {"both": synonyms},
        "analyzer": {"both": {"tokenizer": "whitespace", "filter": ["both"]}},
    }
    text = {"type": "text", "analyzer": "whitespace", "search_analyzer": "both"}
    documents = {id: source | {"new": len(id) > 3} for id, source in forest().items()}
    make_index(client, index_name, documents, {"text": text}, analysis=analysis)
    flag = {"term": {"new": {"value": True, "boost": "{{new}}"}}}
    template = Template({"bool": {"must": {"match": {"text": "{{query}}"}}, "should": flag}})
    queries = {word: f"elm {word}" for word in ("yew", "box", "rare1", "rare2")}
    judgements = {id: {doc: len(documents[doc]["text"]) % 3 for doc in documents} for id in queries}
    reranker = Reranker(client, index_name)
    sweep = reranker.sweep(
        queries, judgements, "raw", k1=2, b=0.3, template=template, params={"new": [1, 10]}
    )
    assert not sweep.notes
    check_against_searches(reranker, sweep, template, queries, judgements)


def test_the_shards_effect_is_not_the_policys(client, forests, made):
    queries, judgements = made
    sweep = Reranker(client, forests.five).sweep(*made, "lucene", k1=1.2, b=0.75)
    bodies = {id: {"query": {"match": {"text": text}}} for id, text in queries.items()}
    for cell, kind in (sweep.engine, "query_then_fetch"), (sweep.baseline, "dfs_query_then_fetch"):
        replies = {
            id: client.search(index=forests.five, body=body, search_type=kind)["hits"]["hits"]
            for id, body in bodies.items()
        }
        rankings = {id: [hit["_id"] for hit in hits] for id, hits in replies.items()}
        expected = measured(ir_measures.nDCG @ 10, rankings, judgements, sweep.tuning_queries)
        assert cell.tuning == pytest.approx(expected)
    assert sweep.shard_effect.mean != 0
    assert (sweep.difference.mean, sweep.recommended) == (0, None)
    assert "dfs_query_then_fetch" in sweep.notes[0]


@pytest.fixture
def titled(client, index_name):
    """Each word is in one document's title and, twice, in another's text."""
    documents = {}
    for n in range(20):
        documents[f"title{n}"] = {"title": f"w{n}", "text": "pad pad"}
        documents[f"text{n}"] = {"title": "pad", "text": f"w{n} w{n}"}
    make_index(client, index_name, documents, {"title": {"type": "text"}})
    return {str(n): f"w{n}" for n in range(20)}, two_fields("{{query}}", "{{title}}", 0)


def test_a_winner_that_fails_on_the_held_out_queries_is_not_recommended(client, index_name, titled):
    queries, template = titled

    def sweep(relevant):
        judgements = {id: {relevant(id) + id: 1} for id in queries}
        return Reranker(client, index_name).sweep(
            queries,
            judgements,
            "lucene",
            k1=1.2,
            b=0.75,
            template=template,
            params={"title": [1, 4]},
        )

    holds = sweep(lambda id: "title")
    assert holds.recommended.params == {"title": 4}
    assert holds.difference.mean == pytest.approx(1 - 1 / np.log2(3))
    fails = sweep(lambda id: "title" if id in holds.tuning_queries else "text")
    assert (fails.winner.params, fails.recommended) == ({"title": 4}, None)
    assert fails.verdict.startswith("Keep what you have.")


def test_the_command_ends_with_the_export_of_its_winner(engine_url, index_name, titled, tmp_path):
    queries, template = titled
    rows = "".join(f"{text},title{id},1\n" for id, text in queries.items())
    (tmp_path / "case.csv").write_text("query,docid,rating\n" + rows)
    (tmp_path / "t.json").write_text(json.dumps(template))

    def run(line):
        command = [sys.executable, "-m", *shlex.split(line), "--url", engine_url]
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return done

    done = run(
        f"reranker sweep --index {index_name} --queries case.csv --qrels case.csv "
        "--template t.json --param title=1,4 --policy lucene --k1 2 --b 0.5"
    )
    assert done.stdout.startswith("Use `lucene(k1=2.0, b=0.5)` with `title=4`.")
    export = done.stderr.partition("To ship it: ")[2]
    assert "--param title=4" in export
    assert "title^4" in run(export).stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"holdout": None}, "holdout is a share"),
        ({"measure": "ndgc"}, "Did you mean 'ndcg'"),
        ({"params": {"title": [1]}}, "--param tie=NUMBER"),
        ({"params": {"title": [1], "tie": [0, 2]}}, "'tie' must be from 0 to 1"),
        ({"params": {"title": [-1], "tie": 0}}, "'title' must be 0 or more"),
        ({"params": {"title": ["x"], "tie": 0}}, "takes a number"),
        ({"params": {"title": range(101), "tie": 0}}, "10,000 settings"),
        ({"template": {"match": {"txet": "{{query}}"}}, "params": {}}, "no field 'txet'"),
        (
            {
                "template": {"multi_match": {"query": "{{query}}", "fields": ["text", "titel^2"]}},
                "params": {},
            },
            "no field 'titel'",
        ),
        ({"k1": None}, "k1"),
        ({"size": 0}, "size"),
        ({"template": None}, "--template"),
    ],
)
def test_a_bad_argument_is_named(client, forests, made, options, message):
    template = two_fields("{{query}}", "{{title}}", "{{tie}}")
    given = {"template": template, "params": {"title": 1, "tie": 0}} | options
    with pytest.raises(InputError, match=message):
        Reranker(client, forests.one).sweep(*made, **given)


@pytest.mark.parametrize(
    ("name", "theirs"), [("ndcg", "nDCG"), ("mrr", "RR"), ("map", "AP"), ("recall", "R")]
)
def test_the_measures_equal_those_of_ir_measures(name, theirs):
    rng, ids = random.Random(name), list("abcdefghij")
    for _ in range(50):
        grades = {"q": {id: rng.randint(-1, 3) for id in rng.sample(ids, rng.randint(1, 9))}}
        ranking = rng.sample(ids, rng.randint(1, 5))
        expected = measured(ir_measures.parse_measure(f"{theirs}@5"), {"q": ranking}, grades, "q")
        assert Judge(grades, name, 5).of_ids("q", ranking) == pytest.approx(expected)
