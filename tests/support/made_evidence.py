"""Evidence for small corpora, scored by brute force with no engine and none of our scoring."""

import math
import random
from collections import Counter

from msgspec.structs import replace

from reranker.comparison.analysis.analyse import analyse
from reranker.comparison.evidence import (
    ENGINE,
    Column,
    Curve,
    Document,
    Evidence,
    Failure,
    FieldStatistics,
    Match,
    Place,
    QueryEvidence,
    Term,
)
from reranker.comparison.merging import Side, merged
from reranker.comparison.runs import ListedRun
from reranker.inputs.runs import as_ranks
from reranker.reports.report import Report

POLICIES = ("raw", "clipped", "epsilon")


def raw_idf(n, total):
    return math.log((total - n + 0.5) / (n + 0.5))


def made_evidence(
    texts, queries, *, size=10, policies=POLICIES, named=(), factors=None, titles=None
):
    """`texts` is `oak elm | oak fir` (with the ids d0, d1) or a dict of texts by id."""
    if isinstance(texts, str):
        texts = {f"d{at}": text for at, text in enumerate(texts.split("|"))}
    if isinstance(queries, str):
        queries = {"q": queries}
    bags = {id: Counter(text.split()) for id, text in texts.items()}
    counts = Counter(term for bag in bags.values() for term in bag)
    total = len(bags)
    average = sum(bag.total() for bag in bags.values()) / total
    mean = sum(raw_idf(n, total) for n in counts.values()) / len(counts)
    columns = [ENGINE, *policies]

    def idfs(n):
        raw, lucene = raw_idf(n, total), math.log(1 + (total - n + 0.5) / (n + 0.5))
        values = {"raw": raw, "clipped": max(raw, 0.0), "epsilon": raw if raw >= 0 else mean / 4}
        return {column: values.get(column, lucene) for column in columns}

    def matches(id, terms):
        bag, factor = bags[id], (factors or {}).get(id, 1.0)
        norm = 1.2 * (0.25 + 0.75 * bag.total() / average)
        return [
            Match(
                at,
                f,
                float(bag.total()),
                {c: factor * i * f / (f + norm) for c, i in term.idf.items()},
            )
            for at, term in enumerate(terms)
            if (f := float(bag[term.text]))
        ]

    def query_evidence(query_id, text):
        words = [word for word in dict.fromkeys(text.split()) if word in counts]
        terms = [Term("text", word, counts[word], total, idfs(counts[word])) for word in words]
        found = {id: held for id in bags if (held := matches(id, terms))}
        scores = {
            column: {id: sum(m.contribution[column] for m in held) for id, held in found.items()}
            for column in columns
        }
        orders = {
            column: sorted(found, key=lambda id, c=column: (-scores[c][id], -scores[ENGINE][id]))
            for column in columns
        }

        def place(id, column):
            if id not in found:
                return Place(None)
            score, order = scores[column][id], orders[column]
            if id not in named and id not in order[:size]:
                return Place(score)
            tied = [rank for rank, other in enumerate(order, 1) if scores[column][other] == score]
            return Place(score, order.index(id) + 1, (tied[0], tied[-1]) if tied[1:] else None)

        ids = list(dict.fromkeys([*(id for c in columns for id in orders[c][:size]), *named]))
        documents = [
            Document(
                index="made",
                id=id,
                title=(titles or {}).get(id, texts[id].strip()[:60]),
                excerpt=texts[id].strip()[:300],
                matches=found.get(id, []),
                places={column: place(id, column) for column in columns},
                factor=(factors or {}).get(id, 1.0),
                named=id in named,
            )
            for id in ids
        ]
        top = {column: [ids.index(id) for id in orders[column][:size]] for column in columns}
        return QueryEvidence(query_id, text, {"match": {"text": text}}, terms, documents, top)

    shares = [step / 20 for step in range(1, 21)]
    return Evidence(
        engine="Brute force",
        index="made",
        shards=1,
        size=size,
        columns=[
            Column(ENGINE, "engine", None, "none"),
            *(Column(name, "policy", ENGINE, "idf") for name in policies),
        ],
        fields={"text": FieldStatistics(total, average, mean, True)},
        curves=[Curve(c, "text", [(s, idfs(s * total)[c]) for s in shares]) for c in columns],
        queries=[query_evidence(id, text) for id, text in queries.items()],
        failures=[],
        settings={},
    )


def made_report(texts, queries, judgements=None, **options):
    return Report(analyse(made_evidence(texts, queries, **options), judgements))


def random_texts(seed):
    """Short documents over few words, so that terms saturate and scores tie, and some queries."""
    rng = random.Random(seed)
    words = ["oak", "elm", "fir", "ash", "yew", "box", "bay"]
    weights = [1 / rank for rank in range(1, len(words) + 1)]
    texts = {
        f"d{at}": " ".join(rng.choices(words, weights, k=rng.randint(1, 6))) for at in range(30)
    }
    return texts, {f"q{at}": " ".join(rng.sample(words, rng.randint(1, 4))) for at in range(4)}


HOSTILE = [
    "</script><img src=x onerror=window.hacked=1><!--",
    "=1+1 a|b \\| `` [link](http://localhost) @octocat",
    "[red]x[/oops] :smile: \x1b]0;title\x07\x9b2J\u202e\n\x00",
    "\"'><svg onload=window.hacked=1>{{ 7 * 7 }}</details>",
]


def hostile_report():
    """A report with markup, formulas and escape codes in every text that comes from outside."""
    term = "`<b>(oak*|\x1b[2J"
    texts = {id: f"{term} " * (at + 1) + id for at, id in enumerate(HOSTILE)}
    queries = {id: f"{id} {term}" for id in HOSTILE} | {"plain": term}
    evidence = made_evidence(texts, queries, named=HOSTILE[:2], titles={id: id for id in HOSTILE})
    failures = [Failure(f"{text}!", text, text) for text in HOSTILE]
    evidence = replace(evidence, index=HOSTILE[0], failures=failures, absent=HOSTILE[2:])
    return Report(analyse(evidence, {HOSTILE[0]: {HOSTILE[1]: 1}, "?" + HOSTILE[1]: {"x": 1}}))


def made_variants(base, others, queries, judgements=None, *, runs=None, size=10):
    """A report on the texts `base`, with a column for each of the `others` and of the `runs`."""
    first = made_evidence(base, queries, size=size, policies=["clipped"], named=_ids(base))
    texts = {query.id: query.text for query in first.queries}
    made = {
        name: made_evidence(other, texts, size=size, policies=[], named=_ids(other))
        for name, other in others.items()
    }
    listed = [
        ListedRun(name, f"{name}.trec", name, as_ranks(run, name), texts)
        for name, run in (runs or {}).items()
    ]

    def side(evidence, at, columns):
        lengths = {"text": evidence.fields["text"].average_length}
        return Side(evidence.queries[at], columns, "absent", lengths)

    joined = [
        merged(
            [
                side(first, at, {ENGINE: ENGINE, "clipped": "clipped"}),
                *(side(evidence, at, {ENGINE: name}) for name, evidence in made.items()),
                *(run.side(*query) for run in listed),
            ],
            size,
        )
        for at, query in enumerate(texts.items())
    ]
    columns = [
        *first.columns,
        *(Column(name, "variant", ENGINE, "index", source=f"the index {name}") for name in made),
        *(run.column(ENGINE) for run in listed),
    ]
    return Report(analyse(replace(first, columns=columns, queries=joined), judgements))


def _ids(texts):
    return [f"d{at}" for at in range(texts.count("|") + 1)] if isinstance(texts, str) else [*texts]
