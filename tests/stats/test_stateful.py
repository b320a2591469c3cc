"""One `Reranker` lives through seeded writes, merges, alias swaps and analyzer changes.

A clock stands in for time. An answer must be the brute force's for the index as it is, or as it
was within the last second of that clock.
"""

import os
import random
from collections import Counter
from types import SimpleNamespace

import pytest

from reranker import Reranker
from tests.support.brute_force import BruteForce, Rule, assert_same, raw
from tests.support.corpora import has_factor, make_index

STEPS = int(os.environ.get("RERANKER_TEST_STEPS", "250"))
WORDS = ["oak"] * 9 + ["elm"] * 5 + ["Oak", "ELM", "fir", "ash", "yew", "box", "bay", "fig"]
POLICIES = {
    "clipped": Rule("clipped"),
    "raw": Rule("raw"),
    "epsilon": Rule("epsilon"),
    "classic": Rule("classic"),
    "epsilon(k1=2)": Rule("epsilon", k1=2),
}
ANALYZERS = {"whitespace": str, "standard": str.lower}


class Model:
    """The index in plain Python. Only the engine knows which deleted documents still count."""

    def __init__(self, client, alias, rng):
        self.client, self.alias, self.rng = client, alias, rng
        self.documents = {str(at): self.text() for at in range(25)}
        self.index, self.made, self.ids = None, 0, 25
        self.swap_alias()

    def text(self):
        words = self.rng.choices(WORDS, k=self.rng.choice([2, 3, 3, 3, 5]))
        if self.rng.random() < 0.3:
            words[0] = f"u{self.rng.randrange(40)}"
        return " ".join(words)

    def build(self, name):
        self.analyzer = self.search_analyzer = self.rng.choice(list(ANALYZERS))
        sources = {id: {"text": text} for id, text in self.documents.items()}
        text = {"text": {"type": "text", "analyzer": self.analyzer}}
        self.index = make_index(
            self.client, name, sources, text, self.rng.choice([1, 1, 2]), refresh_interval=-1
        )

    def swap_alias(self):
        old, self.made = self.index, self.made + 1
        self.build(f"{self.alias}-{self.made}")
        actions = [{"remove_index": {"index": old}}] if old else []
        actions.append({"add": {"index": self.index, "alias": self.alias}})
        self.client.indices.update_aliases(body={"actions": actions})

    def rebuild(self):
        """Under the same name, and with one document changed."""
        self.documents[self.rng.choice(list(self.documents))] = self.text()
        self.client.indices.delete(index=self.index)
        self.build(self.index)
        self.client.indices.put_alias(index=self.index, name=self.alias)

    def change_search_analyzer(self):
        self.search_analyzer = self.rng.choice(list(ANALYZERS))
        text = {"type": "text", "analyzer": self.analyzer, "search_analyzer": self.search_analyzer}
        self.client.indices.put_mapping(index=self.index, body={"properties": {"text": text}})

    def add(self):
        self.ids += 1
        self.write(str(self.ids))

    def update(self):
        self.write(self.rng.choice(list(self.documents)))

    def write(self, id):
        self.documents[id] = self.text()
        self.client.index(index=self.index, id=id, body={"text": self.documents[id]}, refresh=True)

    def delete(self):
        for id in self.rng.sample(
            list(self.documents), max(len(self.documents) - 30, len(self.documents) > 8)
        ):
            del self.documents[id]
            self.client.delete(index=self.index, id=id, refresh=True)

    def merge(self):
        self.client.indices.flush(index=self.index)
        self.client.indices.forcemerge(index=self.index, max_num_segments=1)
        self.client.indices.refresh(index=self.index)

    def moment(self, factored):
        """A function from a query's text and rule to the ranking as of now."""
        fold, searching = ANALYZERS[self.analyzer], ANALYZERS[self.search_analyzer]
        truth = BruteForce(
            {id: {"text": fold(t)} for id, t in self.documents.items()}, ["text"], factored
        )
        n, N, tokens = self.engine_counts(sorted(truth.n["text"]))
        assert all(n[word] >= live for word, live in truth.n["text"].items())
        truth.n["text"], truth.N["text"], truth.average["text"] = n, N, tokens / N
        truth.mean["text"] = sum(raw(count, N) for count in n.values()) / len(n)
        return lambda text, rule: truth.ranking({"match": {"text": searching(text)}}, rule)

    def engine_counts(self, words):
        n, N, tokens = Counter(), 0, 0
        for shard in range(len(self.client.search_shards(index=self.index)["shards"])):
            body = {
                "doc": {"text": words},
                "term_statistics": True,
                "positions": False,
                "offsets": False,
            }
            reply = self.client.termvectors(
                index=self.index, body=body, preference=f"_shards:{shard}", realtime=False
            )
            vector = reply["term_vectors"]["text"]
            n.update({word: term.get("doc_freq", 0) for word, term in vector["terms"].items()})
            N += max(vector["field_statistics"]["doc_count"], 0)
            tokens += max(vector["field_statistics"]["sum_ttf"], 0)
        return n, N, tokens


CHANGES = {"add": 8, "update": 6, "delete": 8, "merge": 2}
CHANGES |= {"change_search_analyzer": 3, "swap_alias": 1, "rebuild": 1}


def agrees(ranking, expected):
    try:
        assert_same(ranking, expected, size=5)
    except (AssertionError, KeyError):
        return False
    return True


@pytest.mark.parametrize("seed", [int(os.environ.get("RERANKER_TEST_SEED") or 0)])
def test_a_used_reranker_keeps_to_the_brute_force(client, index_name, monkeypatch, seed):
    rng, now, factored = random.Random(seed), [0.0], has_factor(client)
    for module in ("index_cache", "vocabulary"):
        monkeypatch.setattr(
            f"reranker.stats.{module}.time", SimpleNamespace(monotonic=lambda: now[0])
        )
    model, reranker = Model(client, index_name, rng), Reranker(client, index_name)
    current, recent, done = model.moment(factored), [], Counter()  # recent: when each one ended
    for step in range(STEPS):
        now[0] += rng.choice([0.01, 0.01, 0.1, 0.5, 2])
        recent = [(ended, moment) for ended, moment in recent if now[0] - ended < 1]
        if rng.random() < 0.3:
            (change,) = rng.choices(list(CHANGES), list(CHANGES.values()))
            getattr(model, change)()
            recent.append((now[0], current))
            current = model.moment(factored)
            done[change] += 1
            continue
        text = " ".join(
            rng.sample([*sorted(set(WORDS)), "u1", "u2", "oak", "oak"], rng.randint(1, 3))
        )
        policy = rng.choice(list(POLICIES))
        ranking = (
            reranker.search(text, policy, size=5)
            if rng.random() < 0.8
            else reranker.search_many([text], policy, size=5)[0]
        )
        assert ranking.exact
        if any(agrees(ranking, moment(text, POLICIES[policy])) for _, moment in recent):
            done["perhaps a moment ago"] += not agrees(ranking, current(text, POLICIES[policy]))
            continue
        now_it_is = model.moment(factored)  # a merge may have run by itself
        if not agrees(ranking, now_it_is(text, POLICIES[policy])):
            print(step, text, policy)
            assert_same(ranking, current(text, POLICIES[policy]), size=5)
        done["searches"] += 1
    print(done)
    assert done["searches"] > STEPS / 5
