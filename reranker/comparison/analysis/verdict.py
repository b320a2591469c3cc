"""A report's first words: what to do, what changes, where, and because of which term."""

from collections.abc import Iterator

from reranker.comparison.analysis.evaluation import MAIN_MEASURE
from reranker.comparison.evidence import ENGINE, INDEX_WIDE, Evidence
from reranker.comparison.findings import Difference, Evaluation, Summary, compared_names
from reranker.comparison.wording import CAUSES, baseline_text, count, from_to, percent, quote

_BY_IDF = (
    *("saturated-loses", "saturated-gains", "saturated-flips", "reweighted"),
    *("negative-factor", "passed", "let-up", "stop-words"),
)


def verdict(
    evidence: Evidence, summaries: dict[str, Summary], evaluation: Evaluation | None
) -> list[str]:
    advice = list(_advice(evidence, summaries, evaluation)) if evaluation else []
    if not any(query.documents for query in evidence.queries) or not compared_names(evidence):
        empty = "No query matched a document." if evidence.queries else "No query was compared."
        return [*advice, empty]
    best = evaluation.best if evaluation else None
    return [
        *advice,
        *_changes(evidence, summaries, best),
        *(sentence for name in summaries for sentence in _split(name, summaries[name])),
        *_shards(evidence, summaries, evaluation),
    ]


def _advice(
    evidence: Evidence, summaries: dict[str, Summary], evaluation: Evaluation
) -> Iterator[str]:
    measure = evaluation.measures[MAIN_MEASURE]
    if name := evaluation.best:
        gain = evaluation.columns[name].differences[MAIN_MEASURE]
        figures = f"{_gain(gain, measure)} against {baseline_text(summaries[name].against)}"
        if evaluation.ship:
            yield f"Ship {quote(name)}: it gains {figures}."
        else:
            reason = "which is not significant"
            if gain.mean <= 0:
                reason = "which is no gain"
            elif gain.significant:
                reason = "but that is no better than the engine's per-shard order"
            yield f"Keep what you have: the best column, {quote(name)}, is at {figures}, {reason}."
    for column in evidence.columns:
        if column.kind == "saved":
            gain = evaluation.columns[column.name].differences[MAIN_MEASURE]
            yield _against_saved(column.name, gain, measure)


def _against_saved(name: str, gain: Difference, measure: str) -> str:
    """A saved column is the past or a prediction, so it is the index that gains or loses."""
    if not (gain.wins or gain.losses):
        return f"The index has the {measure} of {quote(name)} on every judged query."
    standing = "not significantly different from"
    if gain.significant:
        standing = f"significantly {'worse' if gain.mean > 0 else 'better'} than"
    return f"The index is {standing} {quote(name)}: {_gain(gain, measure, -1)}."


def _gain(difference: Difference, measure: str, sign: int = 1) -> str:
    text = f"{sign * difference.mean + 0.0:+.4f} {measure}"
    if difference.interval is None:
        return text
    low, high = sorted(sign * end + 0.0 for end in difference.interval)
    return f"{text} (interval {low:+.4f} to {high:+.4f})"


def _changes(evidence: Evidence, summaries: dict[str, Summary], name: str | None) -> Iterator[str]:
    """Sentences on the named column, or else on the one that changes the most queries."""
    if not (name and summaries[name].changed):
        name = min(
            compared_names(evidence), key=lambda n: (-summaries[n].changed, summaries[n].rbo)
        )
    summary = summaries[name]
    if not summary.changed:
        noun = "column" if any(column.source for column in evidence.columns) else "policy"
        yield f"No {noun} changes {_tops(evidence, 0)}."
        return
    kept = percent(summary.overlap) if summary.overlap else "none"
    hits = "the engine's hits" if summary.against == ENGINE else f"the {INDEX_WIDE} hits"
    extent = "in order only" if summary.overlap == 1 else f"and keeps {kept} of {hits}"
    if any(column.name == name and column.preset for column in evidence.columns):
        extent += ", given the index's tokens"
    yield f"{quote(name)} changes {_tops(evidence, summary.changed)}, {extent}."
    if summary.queries > 1:
        yield f"The biggest change is in {quote(evidence.queries[summary.worst[0]].text)}."
    yield from _reasons(summary)


def _reasons(summary: Summary) -> Iterator[str]:
    commonest = next(iter(summary.causes), None)
    for culprit in summary.culprits[:1]:
        role = "moves the most"
        if summary.queries > 1:
            role = f"decides most often ({count(culprit.queries, 'query', 'queries')})"
        text = f"The term that {role} is {quote(culprit.term)}"
        text += f", which is in {percent(culprit.share)} of documents"
        if commonest in _BY_IDF and culprit.engine_idf != culprit.idf:
            text += f": its IDF goes {from_to(culprit.engine_idf, culprit.idf)}"
        yield f"{text}."
    if commonest and commonest not in (*_BY_IDF, "unknown"):
        yield f"The commonest cause of a move is {CAUSES[commonest]}."


def _split(name: str, summary: Summary) -> Iterator[str]:
    """The gap to a library, in the three parts that someone who leaves it can act on."""
    moves = {step.change: step.moves for step in summary.steps}
    if "tokens" in moves and (total := sum(moves.values())):
        tokens, idf = moves["tokens"], moves.get("idf", 0)
        yield (
            f"Tokens cause {percent(tokens / total)} of the moves in {quote(name)}, the IDF "
            f"{percent(idf / total)} and the rest {percent((total - tokens - idf) / total)}."
        )


def _shards(
    evidence: Evidence, summaries: dict[str, Summary], evaluation: Evaluation | None
) -> Iterator[str]:
    if INDEX_WIDE not in summaries or not summaries[INDEX_WIDE].changed:
        return
    tops = _tops(evidence, summaries[INDEX_WIDE].changed)
    text = f"Per-shard statistics, on their own, change {tops}"
    if evaluation:
        gain = evaluation.columns[INDEX_WIDE].differences[MAIN_MEASURE]
        text += f", and index-wide ones are at {_gain(gain, evaluation.measures[MAIN_MEASURE])}"
    remedy = "To get the index-wide order, search with `dfs_query_then_fetch` or use one shard."
    yield f"{text}. {remedy}"


def _tops(evidence: Evidence, changed: int) -> str:
    total = len(evidence.queries)
    share = {0: "any of the", total: "all" if total > 2 else "the"}.get(changed, f"{changed:,} of")
    queries = f"{share} {total:,} queries" if total > 1 else "this query"
    return f"the top {evidence.size:,} of {queries}"
