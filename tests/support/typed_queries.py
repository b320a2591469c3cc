"""A catalogue with a field of each usual type, and seeded queries in all of Lucene's syntax."""

import random

from tests.support.corpora import make_index
from tests.support.twins import ANALYSIS, shop
from tests.support.vectors import is_opensearch

TEXTS = ["text", "title", "syn", "english", "phrases", "prefixes", "alias"]
OTHERS = ["brand", "tag", "english.raw", "flat.wood", "stock", "sale"]
WORDS = ["oak", "oak", "elm", "ash", "yew", "fir", "box", "rare1", "rare2", "rare11", "absent"]
TAGS = ["oak", "elm", "Red Oak", "a:b", "x*y", "(z)"]
SIMPLE = [
    *("rare1*", "e*", "r?re2", "*re3", "elm?", "*", "oal~1", "rare~", '"Red Oak"', '"oak elm"~2'),
    *("Oak-Elm", "oak.elm", r"oak\/elm", r"x\*y", "b3", "1"),
]
FIELDED = [
    *("/rare[12]/", "/o.k/", "text:[elm TO fir]", "title:{ash TO oak}", "_exists_:title", "*:*"),
    *("stock:[1 TO 2]", "stock:>0", "stock:1", "day:[2020-01-03 TO 2020-01-09]", "sale:true"),
    *("brand:b1*", "brand:b?", 'tag:"Red Oak"', r"tag:a\:b", r"tag:\(z\)", 'ip:"10.0.0.0/30"'),
    *("_id:d5", "flat.wood:oak", r"t\*:oak", "prefixes:rar*", 'phrases:"oak elm"', "syn:(elm yew)"),
]
REWRITES = ["scoring_boolean", "top_terms_3", "top_terms_blended_freqs_4", "constant_score_boolean"]


def make_catalogue(client, name, shards):
    rng, documents = random.Random(1), shop(200)
    for source in documents.values():
        del source["parts"]
        source |= {
            "english": source["text"].title().replace(" ", rng.choice([" ", "-", ", "])),
            "phrases": source["text"],
            "prefixes": source["text"],
            "tag": rng.choice(TAGS) if source["serial"] else "oaks",  # which only one shard has
            "flat": {"wood": rng.choice(["oak", "elm"])},
            "day": f"2020-01-{rng.randint(1, 28):02}",
            "sale": rng.random() < 0.7,
            "ip": f"10.0.0.{rng.randint(1, 5)}",
        }
    text, keyword = {"type": "text", "analyzer": "whitespace"}, {"type": "keyword"}
    flat = {"properties": {"wood": keyword}} if is_opensearch(client) else {"type": "flattened"}
    properties = {
        "title": text,
        "syn": text | {"search_analyzer": "synonyms"},
        "english": {"type": "text", "analyzer": "english", "fields": {"raw": keyword}},
        "phrases": text | {"index_phrases": True},
        "prefixes": text | {"index_prefixes": {}},
        "alias": {"type": "alias", "path": "title"},
        "brand": keyword,
        "tag": keyword,
        "flat": flat,
        "day": {"type": "date"},
        "sale": {"type": "boolean"},
        "ip": {"type": "ip"},
    }
    return make_index(client, name, documents, properties, shards, analysis=ANALYSIS)


class TypedQueries:
    def __init__(self, seed):
        self.rng = random.Random(seed)

    def any(self):
        one, other = self._clause(), self._clause()
        joined = [{"bool": {"must": one, "should": other}}, {"dis_max": {"queries": [one, other]}}]
        return self.rng.choice([one] * 8 + joined)

    def _clause(self):
        kinds = [self._query_string] * 3 + [self._simple, self._multi_match, self._term_level]
        return self.rng.choice(kinds)()

    def _maybe(self, **choices):
        return {key: self.rng.choice(of) for key, of in choices.items() if self.rng.random() < 0.2}

    def _words(self):
        return " ".join(self.rng.choices(WORDS, k=self.rng.randint(1, 3)))

    def _fields(self, among=(*TEXTS, *OTHERS)):
        names = self.rng.sample(among, self.rng.randint(1, 3))
        return [name + self.rng.choice(["", "", "^2", "^0.5"]) for name in names]

    def _expression(self, atoms, boosts, operators, depth=0):
        rng, parts = self.rng, []
        for _ in range(rng.randint(1, 4 - depth)):
            part = rng.choice(WORDS if rng.random() < 0.4 else atoms)
            if not depth and rng.random() < 0.2:
                part = f"({self._expression(atoms, boosts, operators, 1)})"
            parts.append(rng.choice([""] * 6 + ["+", "-"]) + part + rng.choice([""] * 8 + boosts))
        return rng.choice([" "] * 4 + operators).join(parts)

    def _query_string(self):
        text = self._expression(SIMPLE + FIELDED, ["^2", "^0.5"], [" OR ", " AND "])
        options = self.rng.choice([{"fields": self._fields()}] * 3 + [{}]) | self._maybe(
            default_operator=["and"],
            minimum_should_match=[2, "50%"],
            analyze_wildcard=[True],
            type=["most_fields", "cross_fields", "phrase"],
            rewrite=REWRITES,
            boost=[2],
        )
        return {"query_string": {"query": text, "lenient": True} | options}

    def _simple(self):
        options = {"query": self._expression(SIMPLE, [], [" | ", " + "]), "fields": self._fields()}
        options |= self._maybe(default_operator=["and"], analyze_wildcard=[True])
        return {"simple_query_string": options | {"lenient": True}}

    def _multi_match(self):
        kinds = ["best_fields", "most_fields", "cross_fields", "phrase", "phrase_prefix"]
        kind = self.rng.choice([*kinds, "bool_prefix"])
        options = {"query": self.rng.choice([self._words(), self._words()[:-1]]), "type": kind}
        options["fields"] = self._fields(TEXTS) if "prefix" in kind else self._fields()
        options |= self._maybe(fuzziness=[1]) if kind in kinds[:2] else {}
        return {"multi_match": options | {"lenient": True} | self._maybe(operator=["and"])}

    def _term_level(self):
        field, rewrite = self.rng.choice([*TEXTS, "tag"]), self._maybe(rewrite=REWRITES)
        any_term = {"min_term_freq": 1, "min_doc_freq": 1}  # or the engine counts only some shards
        spans = [{"span_term": {"text": word}} for word in self.rng.choices(WORDS, k=2)]
        return self.rng.choice(
            [
                {"prefix": {field: {"value": "oa"} | rewrite}},
                {"wildcard": {field: {"value": "?ak*"} | rewrite}},
                {"fuzzy": {field: {"value": "oak"} | rewrite}},
                {"term": {field: {"value": "oak"} | self._maybe(case_insensitive=[True])}},
                {"span_near": {"clauses": spans, "slop": 2, "in_order": False}},
                {"span_or": {"clauses": spans}},
                {"intervals": {"text": {"match": {"query": self._words(), "max_gaps": 2}}}},
                {"more_like_this": {"fields": ["text"], "like": self._words()} | any_term},
                {"distance_feature": {"field": "day", "pivot": "3d", "origin": "2020-01-10"}},
            ]
        )
