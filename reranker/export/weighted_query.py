"""One search, with its terms weighted so that the engine scores it as a policy does."""

from reranker.cluster.plan import Plan
from reranker.export import Export, Step
from reranker.query.body import Search
from reranker.scoring.policy import Policy
from reranker.stats.snapshot import Snapshot
from reranker.topk.named_fields import check_fields
from reranker.topk.weighted_body import weighted_body


def weighted_query(snapshot: Snapshot, request: Search, policy: Policy) -> Plan[Export]:
    snapshot.fresh = True  # the weights will be used as they are, so none may come from the cache
    check_fields(request, snapshot.layout)
    body, shift = yield from weighted_body(snapshot, request, policy)
    path = f"/{snapshot.index_cache.name}/_search?search_type=dfs_query_then_fetch"
    notes = ["The weights hold today's term counts. Export again when the index has changed."]
    if shift > 0:
        notes.append(f"The engine refuses negative scores, so each is higher by {shift:.7g}.")
    elif shift:
        notes.append(f"Each score lacks {-shift:.7g}, which {policy} gives to every document.")
    return Export(str(policy), "query", [Step("Search", "POST", path, body)], notes, shift)
