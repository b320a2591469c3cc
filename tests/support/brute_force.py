"""Scores every document from its tokens, in plain Python. It shares no code with the product."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from functools import cache

import pytest

# Lucene's SmallFloat: the 256 lengths that one byte can stand for.
BYTE_LENGTHS = [
    *range(24),
    *(24 + (i if i < 8 else (8 + i % 8) << (i // 8 - 1)) for i in range(232)),
]


def raw(n, N):
    return math.log(N - n + 0.5) - math.log(n + 0.5)


IDFS = {
    "lucene": lambda n, N, mean: math.log((N + 1) / (n + 0.5)),
    "raw": lambda n, N, mean: raw(n, N),
    "clipped": lambda n, N, mean: max(raw(n, N), 0),
    "epsilon": lambda n, N, mean: raw(n, N) if raw(n, N) >= 0 else 0.25 * mean,
    "floor": lambda n, N, mean: max(raw(n, N), 0.01),
    "classic": lambda n, N, mean: 1 + math.log(N / (n + 1)),
    "atire": lambda n, N, mean: math.log(N / n),
    "bm25l": lambda n, N, mean: math.log((N + 1) / (n + 0.5)),
    "bm25+": lambda n, N, mean: math.log((N + 1) / n),
    "tfidf": lambda n, N, mean: math.log(N / n),
}


@dataclass(frozen=True)
class Rule:
    """A policy, spelled out apart from its text."""

    idf: str
    k1: float | None = None
    b: float | None = None
    exact: bool = False
    stop: tuple = ()


def many(value):
    return value if isinstance(value, list) else [] if value is None else [value]


@cache
def stored(length):
    return max(value for value in BYTE_LENGTHS if value <= length)


class BruteForce:
    def __init__(self, documents, fields, factored, similarities=None):
        """`factored`: the engine multiplies by k1 + 1. `similarities`: k1 and b by field."""
        self.documents, self.factored, self.similarities = documents, factored, similarities or {}
        self.tokens = {f: {i: d.get(f, "").split() for i, d in documents.items()} for f in fields}
        self.n, self.N, self.average, self.mean = {}, {}, {}, {}
        for field, tokens in self.tokens.items():
            self.n[field] = n = Counter(t for some in tokens.values() for t in set(some))
            self.N[field] = N = sum(map(bool, tokens.values()))
            self.average[field] = sum(map(len, tokens.values())) / N
            self.mean[field] = sum(raw(count, N) for count in n.values()) / len(n)

    def scores(self, query, rule):
        found = {id: self._score(query, id, rule, 1.0) for id in self.documents}
        return {id: score for id, score in found.items() if score is not None}

    def ranking(self, query, rule, unmatched=None):
        """(id, score, engine score), best first. `unmatched` is the query's filter."""
        engine = self.scores(query, Rule("lucene", stop=rule.stop))
        rows = [(id, score, engine[id]) for id, score in self.scores(query, rule).items()]
        if unmatched:
            rows += [(id, 0.0, 0.0) for id in self.scores(unmatched, rule) if id not in engine]
        return sorted(rows, key=lambda row: (-round(row[1], 9), -round(row[2], 9)))

    def _leaf(self, field, terms, freq, id, rule, boost):
        if not freq:
            return None
        idf = sum(IDFS[rule.idf](self.n[field][t], self.N[field], self.mean[field]) for t in terms)
        k1, b = self.similarities.get(field, (1.2, 0.75))
        weight = boost * idf * (k1 + 1 if self.factored else 1)
        if rule.idf == "tfidf":
            return weight * freq
        k1, b = k1 if rule.k1 is None else rule.k1, b if rule.b is None else rule.b
        length = len(self.tokens[field][id])
        length = length if rule.exact else stored(length)
        norm = 1 - b + b * length / self.average[field]
        if (
            rule.idf == "bm25l"
        ):  # Lv and Zhai's formulas have the k1 + 1 factor, which `weight` holds
            return weight * (freq / norm + 0.5) / (k1 + freq / norm + 0.5)
        return weight * (freq / (freq + k1 * norm) + (rule.idf == "bm25+") / (k1 + 1))

    def _score(self, query, id, rule, boost):
        ((kind, body),) = query.items()
        if kind in ("term", "match", "match_phrase", "range", "prefix"):
            ((field, body),) = body.items()
            body = body if isinstance(body, dict) else {"query": body}
            body = body | {"field": field}
        return getattr(self, f"_{kind}")(body, id, rule, boost * body.get("boost", 1))

    def _term(self, body, id, rule, boost):
        term = body.get("value", body.get("query"))
        freq = self.tokens[body["field"]][id].count(term) * (term not in rule.stop)
        return self._leaf(body["field"], [term], freq, id, rule, boost)

    def _match(self, body, id, rule, boost):
        words = [word for word in body["query"].split() if word not in rule.stop]
        terms = [{"term": {body["field"]: word}} for word in words]
        clauses = {"must" if body.get("operator") == "and" else "should": terms}
        if len(terms) > 1:
            clauses["minimum_should_match"] = body.get("minimum_should_match", 0)
        return self._bool(clauses, id, rule, boost) if terms else None

    def _match_phrase(self, body, id, rule, boost):
        words, tokens = body["query"].split(), self.tokens[body["field"]][id]
        freq = sum(tokens[at : at + len(words)] == words for at in range(len(tokens)))
        return self._leaf(body["field"], words, freq, id, rule, boost)

    def _bool(self, body, id, rule, boost):
        def scored(key, rule=rule):
            return [self._score(clause, id, rule, boost) for clause in many(body.get(key))]

        must, filters = scored("must"), scored("filter", Rule("lucene"))
        should = [score for score in scored("should") if score is not None]
        needed = max(
            body.get("minimum_should_match", 0), bool(body.get("should")) and not must + filters
        )
        excluded = any(score is not None for score in scored("must_not", Rule("lucene")))
        if None in must + filters or excluded or len(should) < needed:
            return None
        return sum(must + should)

    def _dis_max(self, body, id, rule, boost):
        scores = [self._score(query, id, rule, boost) for query in body["queries"]]
        scores = [score for score in scores if score is not None]
        return (
            max(scores) + body.get("tie_breaker", 0) * (sum(scores) - max(scores))
            if scores
            else None
        )

    def _multi_match(self, body, id, rule, boost):
        kind = "match_phrase" if body.get("type") == "phrase" else "match"
        options = {k: body[k] for k in ("query", "operator", "minimum_should_match") if k in body}
        queries = [
            {kind: {field: options | {"boost": float(weight or 1)}}}
            for field, _, weight in (entry.partition("^") for entry in body["fields"])
        ]
        tie_breaker = body.get("tie_breaker", body.get("type") == "most_fields")
        return self._dis_max({"queries": queries, "tie_breaker": tie_breaker}, id, rule, boost)

    def _query_string(self, body, id, rule, boost):
        clauses = {"must": [], "should": [], "must_not": []}
        for sign, word, weight in re.findall(r"([+-]?)(\w+)(?:\^(\d))?", body["query"]):
            term = {"term": {body["default_field"]: {"value": word, "boost": int(weight or 1)}}}
            clauses[{"+": "must", "": "should", "-": "must_not"}[sign]].append(term)
        return self._bool(clauses, id, rule, boost)

    def _constant_score(self, body, id, rule, boost):
        return None if self._score(body["filter"], id, Rule("lucene"), 1) is None else boost

    def _match_all(self, body, id, rule, boost):
        return boost

    def _range(self, body, id, rule, boost):
        value = self.documents[id][body["field"]]
        return boost if body.get("gte", -math.inf) <= value <= body.get("lte", math.inf) else None

    def _prefix(self, body, id, rule, boost):
        found = any(token.startswith(body["query"]) for token in self.tokens[body["field"]][id])
        return boost if found else None

    def _boosting(self, body, id, rule, boost):
        score = self._score(body["positive"], id, rule, 1)
        demoted = self._score(body["negative"], id, Rule("lucene"), 1) is not None
        return score and score * boost * (body["negative_boost"] if demoted else 1)

    def _function_score(self, body, id, rule, boost):
        score = self._score(body["query"], id, rule, boost)
        value = self.documents[id][body["field_value_factor"]["field"]]
        combine = {
            "multiply": math.prod,
            "sum": sum,
            "avg": lambda pair: sum(pair) / 2,
            "max": max,
            "min": min,
        }
        return (
            None if score is None else combine[body.get("boost_mode", "multiply")]((score, value))
        )


def close(value):
    return pytest.approx(value, rel=3e-6, abs=3e-6)


def assert_same(ranking, expected, start=0, size=10):
    """The same scores at each rank, each on its own document. Only full ties may be swapped."""
    by_id = {row[0]: row[1:] for row in expected}
    expected = expected[start : start + size]
    assert [hit.score for hit in ranking] == close([score for _, score, _ in expected])
    assert [hit.engine_score for hit in ranking] == close([engine for _, _, engine in expected])
    assert len({hit.id for hit in ranking}) == len(ranking)
    for hit in ranking:
        assert (hit.score, hit.engine_score) == close(by_id[hit.id])
