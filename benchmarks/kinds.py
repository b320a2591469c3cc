"""`search` on each kind of query and body, against the same body sent plain."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from benchmarks.corpora import Corpus, tokens
from benchmarks.searching import match, reordered
from benchmarks.timing import interleaved, milliseconds, ratios, table
from reranker import Reranker

QUERIES, WARM_UP = 60, 40
POLICIES = ("clipped", "epsilon", "raw")
FIELDS = ["text", "title^2"]


def bodies() -> dict[str, Callable[[str], dict]]:
    def many(kind: str, **options: object) -> Callable[[str], dict]:
        return lambda text: {"query": {kind: {"query": text, "fields": FIELDS} | options}}

    def one(**options: object) -> Callable[[str], dict]:
        return lambda text: {"query": {"match": {"text": {"query": text} | options}}}

    by_length = {"field_value_factor": {"field": "text.length", "modifier": "log2p"}}
    return {
        "`multi_match`": many("multi_match"),
        "`query_string`": many("query_string"),
        "`simple_query_string`": many("simple_query_string"),
        "`query_string` with operators": lambda text: many("query_string")(_with_operators(text)),
        "synonyms": one(analyzer="synonyms-1"),
        "synonyms of two words": one(analyzer="synonyms-2"),
        "fuzzy": one(fuzziness="AUTO"),
        "`cross_fields`": many("multi_match", type="cross_fields"),
        "`function_score`": lambda text: {
            "query": {"function_score": {"query": match(text)} | by_length}
        },
        "`sort`": lambda text: {"query": match(text), "sort": ["_score", "text.length"]},
        "`rescore`": lambda text: {
            "query": match(text),
            "rescore": {"window_size": 50, "query": {"rescore_query": {"match": {"title": text}}}},
        },
    }


def _with_operators(text: str) -> str:
    first, second, *rest = text.split()
    return " ".join([f"({first} OR {second}^2)", *rest, f'"{first} {second}"'])


def kinds(corpora: Sequence[Corpus]) -> None:
    def rows() -> Iterator[list[object]]:
        for corpus in corpora:
            texts = corpus.generated(QUERIES + WARM_UP, seed=12)
            if corpus.name != "gcide":  # its own long questions, with no operators in them
                own = (" ".join(tokens(text)) for text in corpus.own_queries().values())
                texts = list(dict.fromkeys(own))[: QUERIES + WARM_UP]
            corpus.add_synonyms(texts)
            for kind, body in bodies().items():
                yield [corpus.label, kind, *_timed(corpus, body, texts)]

    header = ["corpus", "kind", "plain, ms", *(f"`{p}`" for p in POLICIES), "`clipped`, words seen"]
    table("`search` on new text of each kind, as a multiple of the plain body", header, rows())


def _timed(corpus: Corpus, body: Callable[[str], dict], texts: list[str]) -> list[str]:
    """A `Reranker` for each policy, so that a text is new to each."""
    client, index = corpus.client, corpus.index

    def plain(text: str) -> object:
        return client.search(index=index, body=body(text))

    def search(reranker: Reranker, policy: str, text: str) -> object:
        return list(reranker.search(body(text), policy))

    def from_disk(some: list[str]) -> Iterator[str]:
        for text in some:
            plain(text)  # so that no way pays for reading the terms' postings
            yield text

    ways = {"plain": plain} | {p: partial(search, Reranker(client, index), p) for p in POLICIES}
    interleaved(ways, texts[:WARM_UP])
    new = interleaved(ways, from_disk(texts[WARM_UP:]))
    seen = interleaved(
        {way: ways[way] for way in ("plain", "clipped")}, map(reordered, texts[WARM_UP:])
    )
    against = [ratios(new[policy], new["plain"]) for policy in POLICIES]
    return [milliseconds(new["plain"]), *against, ratios(seen["clipped"], seen["plain"])]
