"""What the wording of an explanation's node says about it."""

import re
from functools import lru_cache

from reranker.cluster.plan import Json
from reranker.errors import LimitError
from reranker.limits import MAX_DEPTH
from reranker.scoring.forest import Op

LEAF_ENDING = "[PerFieldSimilarity], result of:"
FILTER = "match on required clause, product of:"
READS_SCORE = re.compile(r"(?<!\w)(get)?_score\b")
READS_COUNTS = "a script that reads _termStats has an IDF of its own, which no policy can change"

_OPS = {
    "sum of": Op.SUM,
    "max of": Op.MAX,
    "min of": Op.MIN,
    "avg of": Op.AVERAGE,
    "product of": Op.PRODUCT,
    "function score, product of": Op.PRODUCT,
    "Boosted score, product of": Op.PRODUCT,
}
_COVERING = re.compile(r"\d+ matches for \d+ required matches, sum of:")  # terms_set
_NAMED = re.compile(r"(?<=:) \(_name: .*\)$", re.DOTALL)
_TIE_BREAKER = re.compile(r"max plus (\S+) times others of:")
_BOOSTING = re.compile(r"weight\(FunctionScoreQuery\(.*\)\), (result|product) of:", re.DOTALL)
_NESTED = re.compile(r"Score based on (\d+) child docs in range")
_SCRIPT = re.compile(r"script score function.*?, computed with script:")
_INLINE = re.compile(
    r"type=inline, lang='(?:painless|expression|knn)', idOrCode='(.*)', options=", re.S
)
_FUSION_STARTS = ("rrf score:", "weighted linear combination")
_FUSION_ENDS = ("combination of:", "normalization of:")
_FEATURE = re.compile(r"\w+ function on the \S+ field for the ")
_JOIN = re.compile(r"A match, join value|Score based on join value")


@lru_cache(maxsize=1024)
def operation(description: str) -> tuple[Op, float] | None:
    """How a node combines its children, with its tie breaker; None for any other node."""
    description = _unnamed(description)
    if _COVERING.fullmatch(description):
        return Op.SUM, 0.0
    if (op := _OPS.get(description.removesuffix(":"))) is not None:
        return op, 0.0
    if tie_breaker := _TIE_BREAKER.fullmatch(description):
        return Op.MAX, float(tie_breaker[1])
    if _BOOSTING.fullmatch(description):
        return Op.PRODUCT, 0.0
    if (nested := _NESTED.match(description)) and nested[1] == "1":
        return Op.SUM, 0.0
    return None


def hides_inputs(description: str) -> bool:
    """Whether only the engine can work out the node from what is below it."""
    return bool(_SCRIPT.match(description) or _NESTED.match(description))


def obstacle(node: Json, depth: int = 0) -> tuple[str, str] | None:
    """The clause and advice, if BM25 has a part in this value that the node does not spell out."""
    if depth > MAX_DEPTH:
        raise LimitError(f"An explanation is nested more than {MAX_DEPTH} deep.")
    text, children = _unnamed(node["description"]), node.get("details") or []
    if text == FILTER:
        return None
    if text.startswith(_FUSION_STARTS) or text.endswith(_FUSION_ENDS):
        return text, "its score depends on the other hits. Compare the lexical query alone"
    if _JOIN.match(text):
        return text, "it omits the joined documents' scores. Use the join as a filter"
    if (nested := _NESTED.match(text)) and nested[1] != "1":
        if text.endswith("None") or all(not c.get("details") or _of_features(c) for c in children):
            return None
        return text, (
            f"the engine explains only one of the nested documents that matched. {_GIVE_QUERY}"
        )
    if text.endswith(LEAF_ENDING) or text.startswith("weight(CombinedFieldQuery("):
        return None if _is_boolean(children) else (text, _leaf_advice(children))
    inline = _INLINE.search(text) if _SCRIPT.match(text) else None
    if inline and "_termStats" in inline[1]:
        return text, READS_COUNTS
    if inline and not READS_SCORE.search(inline[1]):
        return None
    found = next(filter(None, (obstacle(child, depth + 1) for child in children)), None)
    if found and _SCRIPT.match(text):
        return text, f"a script may do anything with _score. {_GIVE_QUERY}"
    if found and found[1] == _UNKNOWN:
        return text, _UNKNOWN
    return found


_GIVE_QUERY = "Use Reranker.search, or pass the query to Reranker.rerank"
_UNKNOWN = "we do not know how it combines its BM25 terms. Rerank the query inside it"


def _unnamed(description: str) -> str:
    return _NAMED.sub("", description) if "(_name: " in description else description


def _of_features(node: Json) -> bool:
    """Whether it is made of a sparse vector's weights alone, as a chunk of semantic_text is."""
    below = [child for child in node.get("details") or [] if child["description"] != FILTER]
    return bool(_FEATURE.match(node["description"]) or (below and all(map(_of_features, below))))


def _is_boolean(children: list[Json]) -> bool:
    return bool(children) and children[0]["description"].startswith("score(BooleanWeight)")


def _leaf_advice(children: list[Json]) -> str:
    formula = children[0]["description"] if children else ""
    if formula.startswith("score(freq="):
        return _UNKNOWN
    if formula.startswith("score(doc="):
        return "it is in the format of Elasticsearch 6 or older. Use version 7 or later"
    return "its field's similarity is not BM25. Search a field that uses BM25"
