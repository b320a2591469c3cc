"""Asks for the named scores of chosen documents. One search serves many queries of a batch.

OpenSearch's `_msearch` names no scores, so a batch first finds its hits and then comes here.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from reranker.cluster.plan import NAMED_SCORES, Json, Merged, Plan
from reranker.scoring.rescoring import Key
from reranker.stats.documents import among, any_of, by_key
from reranker.topk.named_scores import NamedScores, naming

# A search tries each name on each of its hits, and an engine may allow only 1,024 clauses.
MOST_LEAVES = 250
MOST_HITS = 700


class _Wanted(NamedTuple):
    named: NamedScores
    keys: Sequence[Key]


def named_hits(
    named: NamedScores, keys: Sequence[Key], details: Json, *, alone: bool
) -> Plan[dict[Key, Json]]:
    """Unless `alone` or with `details`, the hits may include other queries' documents and names."""
    snapshot, wanted = named.snapshot, _Wanted(named, keys)
    if alone or details or snapshot.context:
        return (yield from _search([wanted], details))
    alike = snapshot.name, snapshot.layout, snapshot.preference, snapshot.routing, snapshot.pit
    hits: dict[Key, Json] = yield Merged(alike, wanted, _for_each)
    return hits


def _for_each(wanted: list[_Wanted]) -> Plan[list[dict[Key, Json]]]:
    found = []
    for some in _groups(wanted):
        found += [(yield from _search(some, {}))] * len(some)
    return found


def _groups(wanted: list[_Wanted]) -> Iterator[list[_Wanted]]:
    most_hits = min(MOST_HITS, wanted[0].named.snapshot.layout.most_hits)
    group: list[_Wanted] = []
    leaves = hits = 0
    for one in wanted:
        more = len(one.named.query.expansion.leaves)
        if group and (leaves + more > MOST_LEAVES or hits + len(one.keys) > most_hits):
            yield group
            group, leaves, hits = [], 0, 0
        group.append(one)
        leaves, hits = leaves + more, hits + len(one.keys)
    yield group


def _search(wanted: list[_Wanted], details: Json) -> Plan[dict[Key, Json]]:
    snapshot, alone = wanted[0].named.snapshot, len(wanted) == 1
    body = among(snapshot, {key for _, keys in wanted for key in keys})
    # Each query is held to its own documents, or all that share a common word would report it.
    originals = [one.original(None if alone else any_of(snapshot, keys)) for one, keys in wanted]
    body["query"] = naming(body["query"], [named for named, _ in wanted], originals)
    body |= {"_source": False, "track_total_hits": False} | details
    reply = yield from snapshot.search(body, params=NAMED_SCORES, checking_version=alone)
    return by_key(reply["hits"]["hits"])
