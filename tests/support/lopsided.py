"""Shards that each lack some words, fields and values, and seeded queries that need those.

No two words are alike, so a fuzzy word or a prefix has one term, and the sharding changes no score.
"""

import random
import string

from opensearchpy.helpers import bulk

from tests.support.corpora import make_index
from tests.support.twins import ANALYSIS

COMMON = ["oak", "birch", "yew"]
# By the part of the corpus that has them.
RARE = [["walnut", "spruce"], ["poplar", "spruce"], ["hickory"]]
TEXTS = ["text", "title", "syn", "phrases", "prefixes", "note"]


def _documents():
    rng, documents = random.Random(2), {}
    for number in range(90):
        part = number % 3
        words = [word for word in COMMON * 2 if rng.random() < 0.45] + ["pad"] * rng.randint(1, 4)
        words += [word for word in RARE[part] if rng.random() < 0.4]
        text = " ".join(rng.sample(words, len(words)))
        source = dict.fromkeys(("text", "syn", "phrases", "prefixes"), text) | {"part": part}
        source |= {"day": f"202{part}-01-01", "title": " ".join(rng.choices(words, k=2))}
        source |= {"tag": rng.choice(words), "parts": [{"text": source["title"]}]}
        documents[str(number)] = source | ({"note": source["title"]} if part else {})
    return documents


DOCUMENTS = _documents()


def make_lopsided(client, name, documents=DOCUMENTS, shards=1):
    text = {"type": "text", "analyzer": "whitespace"}
    properties = {
        "title": text,
        "note": text,
        "syn": text | {"search_analyzer": "synonyms"},
        "phrases": text | {"index_phrases": True},
        "prefixes": text | {"index_prefixes": {}},
        "parts": {"type": "nested", "properties": {"text": text}},
        "tag": {"type": "keyword"},
        "part": {"type": "integer"},
        "day": {"type": "date"},
    }
    if not any("note" in source for source in documents.values()):
        del properties["note"]
    make_index(client, name, {}, properties, shards, analysis=ANALYSIS)
    routes = {
        client.search_shards(index=name, routing=value)["shards"][0][0]["shard"]: value
        for value in string.ascii_letters
    }
    rows = (
        {"_id": id, "_source": source, "routing": routes[source["part"] % shards]}
        for id, source in documents.items()
    )
    bulk(client, rows, index=name, refresh=True)
    return name


class LopsidedQueries:
    def __init__(self, seed):
        self.rng = random.Random(seed)

    def any(self, depth=0):
        rng = self.rng
        if depth > 1 or rng.random() < 0.6:
            return rng.choice([self._string, self._string, self._match, self._single])()
        one, other, third = (self.any(depth + 1) for _ in range(3))
        return rng.choice(
            [
                {"bool": {"must": [one, other]}},
                {"bool": {"must": one, "should": other, "filter": self._range()}},
                {"bool": {"should": [one, other, self._range()], "minimum_should_match": 2}},
                {"bool": {"should": [one, other, third], "minimum_should_match": 2}},
                {"bool": {"should": [one, other], "must_not": self._range()}},
                {"dis_max": {"queries": [one, other], "tie_breaker": 0.3}},
                {"function_score": {"query": one, "weight": 2}},
                {"boosting": {"positive": one, "negative": other, "negative_boost": 0.5}},
            ]
        )

    def _maybe(self, **choices):
        return {key: self.rng.choice(of) for key, of in choices.items() if self.rng.random() < 0.4}

    def _rare(self):
        return self.rng.choice(self.rng.choice(RARE))

    def _word(self):
        return self.rng.choice([*COMMON, *COMMON, self._rare(), self._rare()])

    def _words(self):
        words = [self.rng.choice(COMMON), *(self._word() for _ in range(self.rng.randint(0, 1)))]
        return " ".join([*words, self._rare()])

    def _fields(self):
        return [
            f + self.rng.choice(["", "^2"]) for f in self.rng.sample(TEXTS, self.rng.randint(1, 2))
        ]

    def _range(self):
        year = self.rng.randint(2020, 2022)
        return {"range": {"day": {"gte": f"{year}-01-01", "lt": f"{year + 1}-06-01"}}}

    def _string(self):
        rng, simple = self.rng, self.rng.random() < 0.25

        def atom():
            word, rare = self._word(), self._rare()
            plain = [word, word, f"{word}~1", f"{rare[:-1]}x~1", f"{rare[:4]}*", f'"{word} pad"']
            lucene = ["day:[2021-01-01 TO 2021-12-31]", "part:1", f"note:{word}", f"tag:{rare}~1"]
            return rng.choice(plain if simple else [*plain, *plain, *lucene, f"?{rare[1:]}"])

        def part():
            group = f"({atom()} {'+' if simple else 'AND'} {atom()})"
            return rng.choice(["", "", "+"]) + rng.choice([atom(), atom(), group])

        options = {"query": " ".join(part() for _ in range(rng.randint(2, 3)))}
        options |= self._maybe(default_operator=["and"], minimum_should_match=[2])
        if simple:
            return {"simple_query_string": options | {"fields": self._fields()}}
        rewrite = self._maybe(rewrite=["scoring_boolean", "top_terms_3"])
        return {"query_string": options | rewrite | {"fields": self._fields()}}

    def _match(self):
        rng = self.rng
        kind = rng.choice(["best_fields", "most_fields", "bool_prefix", "phrase", "phrase_prefix"])
        words = self._words()[: -1 if "prefix" in kind else None]
        options = {"query": words, "type": kind, "fields": self._fields()}
        if "phrase" not in kind:
            options |= self._maybe(operator=["and"], minimum_should_match=[2], fuzziness=[1])
        return {"multi_match": options}

    def _single(self):
        field, rare, common = self.rng.choice(TEXTS), self._rare(), self.rng.choice(COMMON)
        typos = {"query": f"{self._words()[:-1]}x", "fuzziness": 1}
        typos |= self.rng.choice([{"operator": "and"}, {"minimum_should_match": 2}])
        prefix = {"span_multi": {"match": {"prefix": {"text": rare[:4]}}}}
        spans = {"clauses": [{"span_term": {"text": common}}, prefix], "slop": 3, "in_order": False}
        return self.rng.choice(
            [
                {"match": {field: typos}},
                {"match": {field: typos}},
                {"match": {field: common}},
                {"match_phrase_prefix": {field: {"query": f"{common} {rare[:4]}", "slop": 2}}},
                {"fuzzy": {field: f"{rare[:-1]}x"}},
                {"span_near": spans},
                {"match_bool_prefix": {field: typos | {"query": f"{common} {rare} pa"}}},
                {
                    "terms_set": {
                        "text": {"terms": [common, rare], "minimum_should_match_field": "part"}
                    }
                },
                {"nested": {"path": "parts", "query": {"match": {"parts.text": typos}}}},
            ]
        )
