"""What a comparison of hybrid queries adds: whose fusion it is, and what survives it."""

from collections import Counter
from collections.abc import Iterator

from reranker.comparison.evidence import QueryEvidence
from reranker.comparison.findings import Diff, Note, Survival
from reranker.comparison.wording import count

_FUSIONS = 3  # the most that get a note each


def survival(
    queries: list[QueryEvidence], diffs: list[Diff], before: str, after: str
) -> Survival | None:
    """`diffs` are the queries' fused lists in the column `after`, against `before`."""
    rows = []
    for query, diff in zip(queries, diffs, strict=True):
        legs = query.hybrid.legs if query.hybrid else []
        tops = [(g.top[before], g.top[after]) for g in legs if g.lexical and after in g.top]
        if tops:
            changed = any(old != new for old, new in tops)
            entered = {key for old, new in tops for key in new if key not in old}
            fused = sum(move.kind == "entered" for move in diff.moves)
            rows.append((changed, changed and diff.agreement.changed, len(entered), fused))
    return Survival(*map(sum, zip(*rows, strict=True))) if rows else None


def fusion_notes(queries: list[QueryEvidence]) -> Iterator[Note]:
    fusions = Counter((q.hybrid.fusion, q.hybrid.proved) for q in queries if q.hybrid)
    for (words, proved), number in fusions.most_common(_FUSIONS):
        whose = (
            "Our fusion reproduced the engine's own result first."
            if proved
            else "The fusion is ours, in every column: this engine could not run it as a check."
        )
        text = f"The scores of {count(number, 'hybrid query', 'hybrid queries')} are {words}."
        yield Note("fusion", f"{text} Only lexical legs follow a policy. {whose}")
