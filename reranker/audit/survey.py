"""Reads each field that BM25 scores."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from reranker.audit import word_roles
from reranker.audit.advice import advice
from reranker.audit.findings import Audit, CommonTerm, FieldAudit, ShardCount, Stray, Topic
from reranker.cluster.batch import together
from reranker.cluster.plan import Plan
from reranker.errors import InputError, UnsupportedError
from reranker.scoring.forest import Terms
from reranker.scoring.labels import Label
from reranker.scoring.policy import LUCENE, Policy
from reranker.scoring.policy_stats import PolicyStats
from reranker.scoring.rescoring import idfs_of
from reranker.stats import fetch_policy_stats, scan, vocabulary
from reranker.stats.documents import TITLES, title_of, values_at
from reranker.stats.layout import TEXT_TYPES, Field
from reranker.stats.probes import within
from reranker.stats.snapshot import Snapshot
from reranker.stats.tokens import Text, analyze

STRAYS = 10
TOPICS = 3
_SAMPLE = 300  # documents
_ENDS = 2_000  # characters at each end of a long text, where its boilerplate would be


def audit(
    snapshot: Snapshot, field: str | None, policies: Sequence[Policy], topic: str | None
) -> Plan[Audit]:
    layout = snapshot.layout
    scoring = {name: each for name, each in layout.fields.items() if _has_idf(each)}
    if field is not None and not (isinstance(field, str) and field in scoring):
        layout.text_field(str(field))  # says what is wrong with it, if it is no text field
        raise InputError(f"The field {field!r} is not scored by BM25, so it has nothing to audit.")
    if not scoring:
        raise InputError(f"The index {layout.name!r} has no field that BM25 scores.")
    fields, skipped, varied = [], {}, []
    for name in scoring if field is None else [field]:
        try:
            if field is None and (yield from _is_varied(snapshot, scoring[name])):
                varied.append(name)
            else:
                fields.append((yield from _audit(snapshot, scoring[name], [LUCENE, *policies])))
        except UnsupportedError as error:
            if field:
                raise
            skipped[name] = str(error)
    fields = yield from _with_topics(snapshot, _grouped(fields, scoring), topic)
    points = advice(fields)
    fields = [replace(f, advice=[line for name, line in points if name == f.field]) for f in fields]
    return Audit(layout.name, fields, skipped, varied)


def _has_idf(field: Field) -> bool:
    """A prefix scores a constant, and so does any term under the `boolean` similarity."""
    definition = field.definition
    constant = definition.get("similarity") == "boolean" or field.name.endswith("._index_prefix")
    indexed = definition.get("index", True)
    return field.type in (*TEXT_TYPES, "keyword", "boolean") and indexed and not constant


def _grouped(fields: list[FieldAudit], mapped: dict[str, Field]) -> list[FieldAudit]:
    """The longest text first, and after each field those that index its text in another way."""
    groups: dict[tuple[str, bool], list[FieldAudit]] = {}
    for field in sorted(
        fields, key=lambda field: (mapped[field.field].engine_made, len(field.field))
    ):
        groups.setdefault((mapped[field.field].path, field.type in TEXT_TYPES), []).append(field)
    ordered = sorted(
        groups.values(), key=lambda g: (g[0].type not in TEXT_TYPES, -g[0].average_length)
    )
    return [
        field if field is first else replace(field, copy_of=first.field)
        for first, *copies in ordered
        for field in (first, *copies)
    ]


def _is_varied(snapshot: Snapshot, field: Field) -> Plan[bool]:
    """Most keyword fields hold ids and the like. A sample spares reading all of each."""
    if field.type != "keyword":
        return False
    sample = yield from _sample(snapshot, field)
    counts = Counter(value for values in sample for value in {v.casefold() for v in values})
    return 4 * max(counts.values(), default=0) <= len(sample)


def _sample(snapshot: Snapshot, field: Field) -> Plan[list[list[str]]]:
    """The values of some documents. A nested one is a document of its own."""
    paths = scan.readable(snapshot, field.name, "its terms")
    holding = within(snapshot, field.name, {"exists": {"field": field.path}})
    query = {"function_score": {"query": holding, "random_score": snapshot.layout.random(1)}}
    body = {"query": query, "size": min(_SAMPLE, snapshot.layout.most_hits), "_source": paths}
    found = [
        [str(value) for path in paths for value in values_at(hit.get("_source"), path)]
        for hit in (yield from snapshot.hits(body, index_wide=False))
    ]
    return (
        [[value] for values in found for value in values][: 3 * _SAMPLE] if field.nested else found
    )


def _audit(snapshot: Snapshot, mapped: Field, policies: list[Policy]) -> Plan[FieldAudit]:
    field = mapped.name
    found = yield from vocabulary.vocabulary(snapshot, field, snapshot.index_cache.exact_tokens)
    total = found.totals.documents
    doc_freq = {word: sum(n for n, _ in shards.values()) for word, shards in found.common.items()}
    words = sorted(doc_freq, key=lambda word: (-doc_freq[word], word))
    terms = Terms.of([Label(field, w) for w in words], n=[doc_freq[w] for w in words], N=total)
    idfs = {}
    for policy in policies:
        policy_stats = PolicyStats()
        yield from fetch_policy_stats.for_terms(snapshot, policy, terms, policy_stats)
        idfs[str(policy)] = idfs_of(terms, policy, policy_stats).tolist()
    function_words: set[str] = set()
    boilerplate: set[str] = set()
    if mapped.type in TEXT_TYPES and (commonest := [w for w in words if 2 * doc_freq[w] >= total]):
        function_words = yield from word_roles.function_words(snapshot, field, commonest)
        texts = ["\n".join(values) for values in (yield from _sample(snapshot, mapped))]
        texts = [f"{t[:_ENDS]}\n{t[-_ENDS:]}" if len(t) > 2 * _ENDS else t for t in texts]
        boilerplate = yield from word_roles.boilerplate(snapshot, field, texts, commonest)
    common = [
        CommonTerm(
            {"T": "true", "F": "false"}[word] if mapped.type == "boolean" else word,
            doc_freq[word],
            doc_freq[word] / total,
            word in function_words,
            {name: values[at] for name, values in idfs.items()},
            [ShardCount(s.index, s.number, *counts) for s, counts in found.common[word].items()],
            word in boilerplate,
        )
        for at, word in enumerate(words)
    ]
    saturated = [term for term in common if 2 * term.n >= total]
    split = [t for t in common if {-1, 1} <= {np.sign(s.N - 2 * s.n) for s in t.shards}]
    average, mean = found.totals.average, found.mean(total)
    return FieldAudit(field, total, average, mean, saturated, split, [], [], mapped.type)


def _with_topics(
    snapshot: Snapshot, fields: list[FieldAudit], topic: str | None
) -> Plan[list[FieldAudit]]:
    """A topic is listed under the first field that has it."""
    result, listed = [], set()
    for field in fields:
        chosen: list[str] = []
        if field.type in TEXT_TYPES and not field.copy_of:
            subjects = [t.text for t in field.saturated if not (t.function_word or t.boilerplate)]
            chosen = ([text for text in subjects if not text.isdigit()] or subjects)[:TOPICS]
            if topic is not None:
                chosen = yield from _tokens(snapshot, field.field, topic)
        new = [term for term in chosen if term not in listed]
        listed.update(new)
        topics = yield from together([_topic(snapshot, field.field, term) for term in new])
        result.append(replace(field, topics=topics))
    return result


def _tokens(snapshot: Snapshot, field: str, topic: str) -> Plan[list[str]]:
    found = yield from analyze(snapshot, Text(field, topic, snapshot.layout.fields[field].analyzer))
    if not found.tokens:
        raise InputError(f"The analyzer of {field!r} leaves nothing of the topic {topic!r}.")
    return list(dict.fromkeys(found.tokens))


def _topic(snapshot: Snapshot, field: str, term: str) -> Plan[Topic]:
    mapped = snapshot.layout.fields[field]
    paths = [*TITLES, *mapped.sources]
    has, holds = {"exists": {"field": mapped.path}}, {"term": {field: term}}
    lacking = {"filter": within(snapshot, field, has), "must_not": within(snapshot, field, holds)}
    body = {"query": {"bool": lacking}, "size": STRAYS, "_source": paths, "track_total_hits": True}
    found = (yield from snapshot.search(body, index_wide=False))["hits"]
    strays = [
        Stray(h["_index"], h["_id"], title_of(h.get("_source"), paths)) for h in found["hits"]
    ]
    return Topic(term, found["total"]["value"], strays)
