"""A shop, and its twins whose scripted similarity is a policy. The engine is then the oracle.

The scripts are written here from the formulas, and share nothing with the product's.
"""

import math
import random
from collections import Counter

from tests.support.corpora import COMMON, RARE, forest, has_factor, make_index

RAW = "Math.log((N - n + 0.5) / (n + 0.5))"
BM25 = "f / (f + 1.2 * (0.25 + 0.75 * dl))"
# By policy: the IDF and the TF. `dl` is the length over the average.
SCRIPTS = {
    "lucene": ("Math.log((N + 1) / (n + 0.5))", BM25),
    "clipped": (f"Math.max({RAW}, 0)", BM25),
    "epsilon": (f"2 * n > N ? 0.25 * MEAN : {RAW}", BM25),
    "floor(0.01)": (f"Math.max({RAW}, 0.01)", BM25),
    "classic": ("1 + Math.log(N / (n + 1))", BM25),
    "atire": ("Math.log(N / n)", BM25),
    "clipped(k1=2, b=0.4)": (f"Math.max({RAW}, 0)", "f / (f + 2 * (0.6 + 0.4 * dl))"),
    "bm25+": ("Math.log((N + 1) / n)", f"{BM25} + 1 / 2.2"),
}
ANALYSIS = {
    "filter": {
        "graph": {"type": "synonym_graph", "synonyms": ["oak, yew", "elm, fir box", "ash, cinder"]}
    },
    "analyzer": {"synonyms": {"tokenizer": "whitespace", "filter": ["graph"]}},
}
FIELDS = ("text", "title", "syn", "parts.text")


def shop(count=300, seed=11):
    rng, documents = random.Random(seed), forest(count, seed)
    for serial, source in enumerate(documents.values()):
        parts = [
            {
                "text": " ".join(
                    rng.choices([*COMMON, "oak", "oak", "oak", *RARE[:4]], k=rng.randint(2, 6))
                )
            }
            for _ in range(rng.choice([0, 1, 2, 4]))
        ]
        source |= {"syn": source["text"], "parts": parts, "serial": serial}
        source |= {"brand": f"b{rng.randrange(25)}", "stock": rng.randrange(3)}
    return documents


def texts_of(documents, field):
    if field == "parts.text":
        return [part["text"] for source in documents.values() for part in source["parts"]]
    return [source[field] for source in documents.values() if field in source]


def mean_idf(texts):
    n = Counter(token for text in texts for token in set(text.split()))
    return sum(math.log((len(texts) - each + 0.5) / (each + 0.5)) for each in n.values()) / len(n)


def make_shop(client, name, documents, shards, policy=None):
    """With a policy, it is the twin."""
    similarities, mapped = {}, {}
    for number, field in enumerate(FIELDS):
        mapped[field] = {"type": "text", "analyzer": "whitespace"}
        if policy:
            mapped[field]["similarity"] = f"s{number}"
            similarities[f"s{number}"] = _similarity(client, policy, texts_of(documents, field))
        elif field != "parts.text":
            counter = {"analyzer": "whitespace", "enable_position_increments": False}
            mapped[field]["fields"] = {"length": {"type": "token_count"} | counter}
    properties = {
        "text": mapped["text"],
        "title": mapped["title"],
        "syn": mapped["syn"] | {"search_analyzer": "synonyms"},
        "parts": {"type": "nested", "properties": {"text": mapped["parts.text"]}},
        "brand": {"type": "keyword"},
        "stars": {"type": "float"},
        **{field: {"type": "integer"} for field in ("year", "serial", "stock")},
    }
    return make_index(
        client, name, documents, properties, shards, analysis=ANALYSIS, similarity=similarities
    )


def _similarity(client, policy, texts):
    idf, tf = SCRIPTS[policy]
    idf, factor = idf.replace("MEAN", repr(mean_idf(texts))), 2.2 if has_factor(client) else 1
    weight = "double n = term.docFreq; double N = field.docCount; "
    score = "double f = doc.freq; "
    score += "double dl = (double) doc.length * field.docCount / field.sumTotalTermFreq; "
    return {
        "type": "scripted",
        "weight_script": {"source": f"{weight} return query.boost * {factor} * ({idf});"},
        "script": {"source": f"{score} return weight * ({tf});"},
    }


def with_every_field_counted(query):
    """A shard that lacks a phrase would otherwise leave its documents out of N."""
    nowhere = [{"term": {field: "nowhere"}} for field in FIELDS]
    return {"bool": {"should": [query, *nowhere]}}
