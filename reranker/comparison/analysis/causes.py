"""Why a document moves at one step: a code, and a sentence with its numbers."""

import math
from collections.abc import Callable

from reranker.comparison.analysis.rank_swap import RankSwap
from reranker.comparison.analysis.terms import is_saturated, share
from reranker.comparison.evidence import Change
from reranker.comparison.findings import Cause, CauseCode
from reranker.comparison.wording import from_to, listing, percent, significant, times

_ROUNDING = 1e-6
_RARE_ENOUGH = 0.5  # a lacking term is worth naming from this share of the query's highest IDF


def explain(swap: RankSwap) -> list[Cause]:
    """The causes of a move at one step, the stronger first."""
    return _EXPLAINERS.get(swap.shift.change, _idf)(swap)


def _cause(swap: RankSwap, code: CauseCode, text: str, term: int | None = None) -> Cause:
    return Cause(code, swap.shift.after.column, text, term)


def _idf(swap: RankSwap) -> list[Cause]:
    term = swap.deciding_term()
    if term is None:
        return [_bystander(swap)]
    if not is_saturated(swap.shift.query.terms[term]):
        cause = _reweighted(swap, term)
    elif swap.direction * swap.own_gains[term] > 0:
        cause = _saturated(swap, term)
    else:
        cause = _saturated_in_rivals(swap, term)
    return _with_factor(swap, cause)


def _saturated(swap: RankSwap, term: int) -> Cause:
    """Its own score follows a saturated term's weight."""
    shift, terms = swap.shift, swap.shift.query.terms
    old, new = _idfs(swap, term)
    code: CauseCode = "saturated-gains" if new > old else "saturated-loses"
    verb = "rises" if new > old else "falls"
    if new < 0 <= old:
        code, verb = "saturated-flips", "flips"
    if swap.direction > 0:
        role = "lifted by"
    else:
        alone = len(swap.matches) == 1
        role = "held up only by" if alone else "loses most through"
    text = (
        f"{role} {shift.name(term)} ({times(swap.matches[term].freq)}), which is in "
        f"{percent(share(terms[term]))} of documents; its IDF {verb} {from_to(old, new)}"
    )
    hollow = all(is_saturated(terms[held]) for held in swap.matches)
    lacking = _lacking(swap) if hollow and swap.direction < 0 else ""
    return _cause(swap, code, f"lacks {lacking}; {text}" if lacking else text, term)


def _saturated_in_rivals(swap: RankSwap, term: int) -> Cause:
    """Others follow a saturated term's weight, and it has less of that term."""
    shift = swap.shift
    rising = swap.direction > 0
    own, theirs = abs(swap.own_gains[term]), abs(swap.rival_gains[term])
    verb = "lose" if rising else "gain"
    match = swap.matches.get(term)
    holds = f"has it {times(match.freq)} and {verb}s {significant(own, 3)}" if match else "lacks it"
    text = (
        f"{'let up as others' if rising else 'passed by others that'} {verb} "
        f"{significant(theirs, 3)} through {shift.name(term)} (in "
        f"{percent(share(shift.query.terms[term]))} of documents, IDF "
        f"{from_to(*_idfs(swap, term))}); this one {holds}"
    )
    return _cause(swap, "let-up" if rising else "passed", text, term)


def _reweighted(swap: RankSwap, term: int) -> Cause:
    shift = swap.shift
    old, new = _idfs(swap, term)
    match = swap.matches.get(term)
    if match is None:
        role = f"lacks {shift.name(term)}"
    else:
        more = abs(swap.own_gains[term]) > abs(swap.rival_gains[term])
        role = f"leans {'more' if more else 'less'} on {shift.name(term)} ({times(match.freq)})"
        role += f" than {swap.others}"
    text = (
        f"{role}; that term is not saturated (in {percent(share(shift.query.terms[term]))} of "
        f"documents), but its IDF goes {from_to(old, new)}"
    )
    return _cause(swap, "reweighted", text, term)


def _bystander(swap: RankSwap) -> Cause:
    """No term sets it apart, so it moves because others do."""
    if swap.direction > 0:
        return _cause(swap, "let-up", f"let up as others fall; {_scores(swap)}")
    return _cause(swap, "passed", f"passed by others; {_scores(swap)}")


def _with_factor(swap: RankSwap, cause: Cause) -> list[Cause]:
    """Adds the factor that works backwards: of two negative scores, the boosted one is lower."""
    documents, factor = swap.shift.query.documents, swap.document.factor
    rivals = [
        r for r in swap.rivals.tolist() if swap.direction * (documents[r].factor - factor) > 0
    ]
    # A factor of 0 leaves no score to work backwards on.
    rivals = [rival for rival in rivals if factor and documents[rival].factor]
    if not rivals:
        return [cause]
    totals = swap.shift.after.contributions.sum(axis=1)
    own = totals[swap.position]
    rivals = [rival for rival in rivals if totals[rival] < 0]
    if own >= 0 or not rivals:
        return [cause]
    theirs = sum(documents[rival].factor for rival in rivals) / len(rivals)
    text = (
        f"its terms score {significant(own / factor)}, and a factor on a negative score works "
        f"backwards: its factor of {factor:.3g}, against {theirs:.3g} for {swap.others}, "
        f"{'lifts' if swap.direction > 0 else 'sinks'} it"
    )
    backwards = _cause(swap, "negative-factor", text, cause.term)
    crosses_anyway = all(
        swap.direction * (own / factor - totals[rival] / documents[rival].factor) > -own * _ROUNDING
        for rival in rivals
    )
    return [cause, backwards] if crosses_anyway else [backwards, cause]


def _shards(swap: RankSwap) -> list[Cause]:
    text = "per-shard statistics, not the policy: "
    match = swap.deciding_match()
    if match and match.shard_counts:
        term = swap.shift.query.terms[match.term]
        text += (
            f"{swap.shift.name(match.term)} is in {match.shard_counts[0]:,} of "
            f"{match.shard_counts[1]:,} documents on its shard and {term.n:,} of {term.N:,} in "
            "the index; "
        )
    return [_cause(swap, "shards", text + _scores(swap, "on index-wide statistics, "))]


def _tf_idf(swap: RankSwap) -> list[Cause]:
    return [_frequency(swap, "tf-idf", "every repeat counts in full, whatever the length")]


def _delta(swap: RankSwap) -> list[Cause]:
    reason = "delta pays for holding a term at all, so repeats and length count for less"
    return [_frequency(swap, "delta", reason)]


def _k1_b(swap: RankSwap) -> list[Cause]:
    return [_frequency(swap, "k1-b", "k1 and b weigh repeats and length differently")]


def _frequency(swap: RankSwap, code: CauseCode, reason: str) -> Cause:
    """Its weightiest term's frequency, and its length, are what such a change acts on."""
    contributions = swap.shift.after.contributions[swap.position]
    match = max(swap.matches.values(), key=lambda m: abs(contributions[m.term]), default=None)
    if match:
        name = swap.shift.name(match.term)
        reason += f": it has {name} {times(match.freq)} in about {match.length:,.0f} tokens"
    return _cause(swap, code, f"{reason}; {_scores(swap)}")


def _lengths(swap: RankSwap) -> list[Cause]:
    text = "the engine rounds lengths down to one byte"
    match = swap.deciding_match()
    if match and match.exact_length == match.length:
        text += f", though its own {match.exact_length:,} tokens are stored exactly"
    elif match and match.exact_length is not None:
        text += f", and stores its {match.exact_length:,} tokens as {match.length:,.0f}"
    return [_cause(swap, "lengths", f"{text}; {_scores(swap)}")]


def _counts(swap: RankSwap) -> list[Cause]:
    text = "the engine counts deleted documents and leaves out empty ones; counted the other way, "
    term = swap.deciding_term()
    if term is not None:
        text += f"the IDF of {swap.shift.name(term)} goes {from_to(*_idfs(swap, term))}; "
    return [_cause(swap, "counts", text + _scores(swap))]


def _stop_words(swap: RankSwap) -> list[Cause]:
    shift, term = swap.shift, swap.deciding_term()
    if term is None:
        return [_cause(swap, "stop-words", f"stop words are dropped; {_scores(swap)}")]
    match = swap.matches.get(term)
    holds = f"it has {times(match.freq)}" if match else "it lacks"
    text = f"{shift.name(term)}, which {holds}, is dropped as a stop word; {_scores(swap)}"
    return [_cause(swap, "stop-words", text, term)]


def _unmatched(swap: RankSwap) -> list[Cause]:
    score = swap.shift.before.places[swap.position].score
    if score is None:
        text = "matches no query term, and is ranked all the same, at a score of 0"
    else:
        text = f"documents that match nothing are ranked at 0, above its {significant(score)}"
    return [_cause(swap, "unmatched", text)]


def _idfs(swap: RankSwap, term: int) -> tuple[float, float]:
    idf = swap.shift.query.terms[term].idf
    return idf[swap.shift.before.column], idf[swap.shift.after.column]


def _scores(swap: RankSwap, setting: str = "") -> str:
    """Its score before and after, beside the change in its rivals'."""
    before, after = swap.shift.before, swap.shift.after
    old, new = before.places[swap.position].score, after.places[swap.position].score
    if old is None or new is None:
        return "it no longer matches" if new is None else "it now matches"
    text = setting + (
        f"its score stays {significant(old)}"
        if old == new
        else f"its score goes {from_to(old, new)}"
    )
    theirs_old, theirs_new = (order.scores[swap.rivals].sum() for order in (before, after))
    if not (old and theirs_old and math.isfinite(theirs_old + theirs_new)):
        return text
    own, theirs = (new - old) / abs(old), (theirs_new - theirs_old) / abs(theirs_old)
    places = 0 if abs(own - theirs) > 0.05 else 1 if abs(own - theirs) > 0.002 else 3
    return f"{text} ({own:+.{places}%}, against {theirs:+.{places}%} for {swap.others})"


def _lacking(swap: RankSwap) -> str:
    """The query's weightiest terms that the document does not hold, in any field."""
    terms, column = swap.shift.query.terms, swap.shift.after.column
    held = {terms[term].text for term in swap.matches}
    floor = _RARE_ENOUGH * max(term.idf.get(column, 0.0) for term in terms)
    lacking = [
        position
        for position, term in enumerate(terms)
        if term.text not in held and term.idf.get(column, 0.0) > floor > 0
    ]
    lacking.sort(key=lambda position: -terms[position].idf[column])
    return listing([swap.shift.name(position) for position in lacking[:2]])


_EXPLAINERS: dict[Change, Callable[[RankSwap], list[Cause]]] = {
    "shards": _shards,
    "tf-idf": _tf_idf,
    "delta": _delta,
    "k1-b": _k1_b,
    "lengths": _lengths,
    "counts": _counts,
    "stop-words": _stop_words,
    "unmatched": _unmatched,
}
