import ir_measures
import pytest

from reranker import InputError, LimitError, Reranker
from reranker.cluster.connect import connect
from reranker.inputs.judgements import read_judgements
from reranker.inputs.queries import read_queries
from tests.support.brute_force import Rule, stored
from tests.support.corpora import Queries
from tests.support.proxy import Reply, proxy


def measured(measure, rankings, judgements, ids):
    run = {id: {doc: -float(rank) for rank, doc in enumerate(rankings[id])} for id in ids}
    values = ir_measures.iter_calc([measure], {id: judgements[id] for id in ids}, run)
    return sum(found.value for found in values) / len(ids)


@pytest.fixture(scope="module")
def made(forests):
    generate = Queries("sweep")
    queries = {str(at): generate.words(2) + " yew" for at in range(12)}
    # By length, so that documents that tie in everything have one grade, in whatever order.
    lengths = {id: stored(len(tokens)) for id, tokens in forests.truth.tokens["text"].items()}
    return queries, {id: {d: (n + int(id)) % 3 for d, n in lengths.items()} for id in queries}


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
    for cell in [sweep.engine, *sweep.cells]:
        rule = Rule(cell.policy.partition("(")[0], cell.k1, cell.b, **policies.get(cell.policy, {}))
        rankings = {
            id: [row[0] for row in forests.truth.ranking({"match": {"text": text}}, rule)[:10]]
            for id, text in queries.items()
        }
        for value, ids in [
            (cell.tuning, sweep.tuning_queries),
            (cell.held_out, sweep.held_out_queries),
        ]:
            assert value == pytest.approx(
                measured(ir_measures.nDCG @ 10, rankings, judgements, ids)
            )
    assert sweep.winner.tuning == max(cell.tuning for cell in sweep.cells)
    assert sweep.difference.mean == pytest.approx(sweep.winner.held_out - sweep.engine.held_out)
    assert sorted(sweep.tuning_queries + sweep.held_out_queries) == sorted(queries)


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
    assert not any("scroll" in call.target for call in front.calls)
