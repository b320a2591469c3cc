"""Seeded corpora and queries, and a short way to index a few documents."""

import gzip
import json
import random

from opensearchpy.helpers import bulk

from tests.support.brute_force import BruteForce, Rule

# Chance of being in a document. `half` is in exactly half of those with text.
COMMON = {"oak": 0.92, "elm": 0.7, "ash": 0.53, "fir": 0.46, "yew": 0.2, "box": 0.08}
RARE = [f"rare{number}" for number in range(60)]
WORDS = [*COMMON, *COMMON, "half", "absent", *RARE[:8]]
SIMILARITIES = {"title": (0.9, 0.4)}
RULES = {
    "lucene": Rule("lucene"),
    "raw": Rule("raw"),
    "clipped": Rule("clipped"),
    "epsilon": Rule("epsilon"),
    "floor(0.01)": Rule("floor"),
    "classic": Rule("classic"),
    "atire": Rule("atire"),
    "tfidf": Rule("tfidf"),
    "bm25l": Rule("bm25l"),
    "bm25+": Rule("bm25+"),
    "epsilon(k1=2)": Rule("epsilon", k1=2),
    "raw(k1=0.5, b=0.2)": Rule("raw", k1=0.5, b=0.2),
    "clipped(k1=0)": Rule("clipped", k1=0),
    "lucene(b=1)": Rule("lucene", b=1),
    "raw(lengths=exact)": Rule("raw", exact=True),
    "epsilon(k1=1.5, lengths=exact)": Rule("epsilon", k1=1.5, exact=True),
}


def make_index(client, name, documents, properties=None, shards=1, routing=None, **settings):
    """`documents` are texts, or sources by id. Both go into a whitespace-analyzed `text`."""
    if not isinstance(documents, dict):
        documents = {str(at): {"text": text} for at, text in enumerate(documents)}
    mappings = {
        "properties": {"text": {"type": "text", "analyzer": "whitespace"}} | (properties or {})
    }
    if "_source" in settings:
        mappings["_source"] = settings.pop("_source")
    settings |= {"number_of_shards": shards, "number_of_replicas": 0}
    client.indices.create(index=name, body={"settings": settings, "mappings": mappings})
    actions = [{"_index": name, "_id": id, "_source": source} for id, source in documents.items()]
    for action in actions if routing else ():
        action["routing"] = routing(action["_id"])
    bulk(client, actions, chunk_size=5_000)
    client.indices.refresh(index=name)
    return name


def has_factor(client):
    version = client.info()["version"]
    return version.get("distribution") != "opensearch" or version["number"].startswith("2.")


def forest(count=400, seed=7):
    """Short documents make ties, long ones lose length, and the year follows the id."""
    rng, documents = random.Random(seed), {}
    for number in range(count):
        words = [
            w
            for w, chance in COMMON.items()
            if rng.random() < chance
            for _ in range(rng.choice([1, 1, 1, 2, 5]))
        ]
        words += ["half"] * (number % 2) + rng.sample(RARE, rng.choice([0, 1, 2]))
        words += rng.choices(
            ["pad1", "pad2", "pad3"], k=rng.choice([1, 1, 1, 3, rng.randrange(1, 150)])
        )
        rng.shuffle(words)
        source = {
            "text": " ".join(words),
            "year": 1900 + number // 4,
            "stars": rng.choice([1, 1, 2, 3.5]),
        }
        if number % 5:
            source["title"] = " ".join(
                rng.sample(words, min(len(words), 2)) + ["oak"] * rng.choice([0, 1, 1])
            )
        documents[f"d{number}"] = source
    return documents


def make_forest(client, name, documents, shards=1, lengths=True):
    text = {"type": "text", "analyzer": "whitespace"}
    if lengths:
        counter = {
            "type": "token_count",
            "analyzer": "whitespace",
            "enable_position_increments": False,
        }
        text["fields"] = {"length": counter}
    properties = {
        "text": text,
        "title": text | {"similarity": "short"},
        "year": {"type": "integer"},
        "stars": {"type": "float"},
    }
    k1, b = SIMILARITIES["title"]
    # Routing by year lets a shard rule out a whole range filter.
    routing = (lambda id: str(documents[id]["year"] // 10)) if shards > 1 else None
    similarity = {"short": {"type": "BM25", "k1": k1, "b": b}}
    return make_index(client, name, documents, properties, shards, routing, similarity=similarity)


def brute_force(client, documents):
    return BruteForce(documents, ["text", "title"], has_factor(client), SIMILARITIES)


class Queries:
    """Random queries of each kind that the brute force understands."""

    KINDS = (
        *("term", "match", "phrase", "bool", "dis_max", "multi_match"),
        *("query_string", "constant", "boosting", "function_score"),
    )

    def __init__(self, seed):
        self.rng = random.Random(seed)

    def of(self, kind, depth=0):
        return getattr(self, kind)(depth)

    def any(self, depth):
        kinds = self.KINDS if depth < 2 else ("term", "match", "phrase")
        return self.of(self.rng.choice([*kinds, "term", "match"]), depth + 1)

    def words(self, least=1, most=4):
        return " ".join(self.rng.choices(WORDS, k=self.rng.randint(least, most)))

    def field(self):
        return self.rng.choice(["text", "text", "title"])

    def maybe(self, **choices):
        return {key: self.rng.choice(of) for key, of in choices.items() if self.rng.random() < 0.35}

    def boost(self):
        return self.maybe(boost=[0.3, 2, 7.5])

    def years(self):
        start = self.rng.randrange(1900, 1990)
        return {"range": {"year": {"gte": start, "lte": start + self.rng.choice([5, 60])}}}

    def operator(self):
        return self.rng.choice([{}, {}, {}, {"operator": "and"}, {"minimum_should_match": 2}])

    def term(self, depth):
        return {"term": {self.field(): {"value": self.words(1, 1)} | self.boost()}}

    def match(self, depth):
        return {"match": {self.field(): {"query": self.words()} | self.boost() | self.operator()}}

    def phrase(self, depth):
        words = " ".join(self.rng.sample([*COMMON, "half"], 2))
        return {"match_phrase": {self.field(): {"query": words} | self.boost()}}

    def bool(self, depth):
        should = [self.any(depth) for _ in range(self.rng.randint(1, 3))]
        extras = self.maybe(
            must=[self.any(depth)],
            filter=[self.years(), self.term(depth)],
            must_not=[self.years(), {"term": {"text": "yew"}}],
        )
        return {
            "bool": {"should": should}
            | extras
            | self.boost()
            | self.maybe(minimum_should_match=[1])
        }

    def dis_max(self, depth):
        queries = [self.any(depth) for _ in range(self.rng.randint(2, 3))]
        return {
            "dis_max": {"queries": queries} | self.maybe(tie_breaker=[0.1, 0.5, 1]) | self.boost()
        }

    def multi_match(self, depth):
        kind = self.rng.choice(["best_fields", "most_fields", "phrase"])
        body = {"query": self.words(), "fields": ["text", self.rng.choice(["title", "title^3"])]}
        if kind == "phrase":
            body["query"] = " ".join(self.rng.sample(list(COMMON), 2))
        options = (
            self.maybe(tie_breaker=[0.3])
            | self.boost()
            | ({} if kind == "phrase" else self.operator())
        )
        return {"multi_match": body | {"type": kind} | options}

    def query_string(self, depth):
        first, *rest = self.rng.sample(sorted(set(WORDS)), self.rng.randint(2, 3))
        marked = [self.rng.choice(["{}", "{}", "+{}", "-{}", "{}^2"]).format(word) for word in rest]
        return {
            "query_string": {"query": " ".join([first, *marked]), "default_field": self.field()}
        }

    def constant(self, depth):
        constant = {"constant_score": {"filter": self.years()} | self.boost()}
        other = self.rng.choice([constant, self.years(), {"prefix": {"text": "rare1"}}])
        return {"bool": {"should": [self.match(depth), other]}}

    def boosting(self, depth):
        return {
            "boosting": {
                "positive": self.any(depth),
                "negative": self.years(),
                "negative_boost": 0.25,
            }
        }

    def function_score(self, depth):
        mode = self.rng.choice(["multiply", "multiply", "sum", "avg", "max", "min"])
        return {
            "function_score": {
                "query": self.any(depth),
                "field_value_factor": {"field": "stars"},
                "boost_mode": mode,
            }
        }


def public_corpus(data, name):
    """Each document's title and text, joined, by id."""
    with gzip.open(data / name / "corpus.jsonl.gz", "rt", encoding="utf-8") as lines:
        return {r["_id"]: f"{r['title']} {r['text']}".strip() for r in map(json.loads, lines)}
