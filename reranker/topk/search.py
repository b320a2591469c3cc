"""`Reranker.search`, as a plan."""

from reranker.cluster.plan import Json, Plan, Request
from reranker.errors import EngineError, RejectedQueryError
from reranker.query.body import TEMPLATE_KEYS, Query, Search, as_json, is_template
from reranker.scoring.policy import Policy
from reranker.scoring.ranking import Ranking
from reranker.stats.snapshot import Snapshot
from reranker.topk import details, summaries
from reranker.topk.collector import MOST_IN_ONE_TRIP
from reranker.topk.finishing import gives_scores
from reranker.topk.mean_error import order_holds
from reranker.topk.ranked import Asking, prepare, ranked


def search(
    snapshot: Snapshot, request: Search, policy: Policy, *, batched: bool = False
) -> Plan[Ranking]:
    """`batched` says that its requests leave together with others'."""
    prepared = yield from prepare(snapshot, request, [policy])
    inline = request.end <= MOST_IN_ONE_TRIP and request.window is None
    inline &= not details.with_inner_hits(request)
    extras = summaries.counting(request) | request.part(("stats", "ext"))
    asking = Asking(details.details_of(request, snapshot.layout) if inline else {}, extras, batched)
    found = yield from ranked(snapshot, prepared, policy, asking)
    query, page = found.scorer.query, found.page
    offset = query.offset
    scores = [candidate.score + offset for candidate in page]
    hits = [candidate.hit for candidate in page]
    if hits and not inline:
        hits = yield from details.detailed(found.scorer, request, hits)
    reply = yield from summaries.envelope(request, found)
    reply["hits"]["max_score"] = found.top.max_score if gives_scores(request) else None
    return Ranking(
        policy,
        prepared.provable and (yield from order_holds(prepared, found)),
        query.stats.means,
        reply,
        hits if gives_scores(request) else [hit | {"_score": None} for hit in hits],
        scores,
        [candidate.engine_score for candidate in page],
        None,
        request.offset + 1,
    )


def rendered(query: Query) -> Plan[Query]:
    """A search template as the body that the engine makes of it. Any other query stays."""
    if not is_template(query):
        return query
    template = {key: value for key, value in as_json(query).items() if key in TEMPLATE_KEYS}
    try:
        reply = yield Request("POST", "_render/template", body=template)
    except EngineError as error:
        if error.status in (400, 404):
            raise RejectedQueryError(error) from error
        raise
    body: Json = reply["template_output"]
    return body
