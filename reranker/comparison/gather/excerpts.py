"""The title and the stretch of text that a report shows for a document."""

from reranker.cluster.plan import Json
from reranker.query.tree import Node, walk
from reranker.stats.documents import TITLES, title_of, values_at
from reranker.stats.layout import Layout
from reranker.topk.scoring_query import fields_named

_EXCERPT = 280  # characters


def text_paths(tree: Node, layout: Layout) -> list[str]:
    """Where documents keep the text that the query searches."""
    texts = layout.text_fields()
    searched = {name for node in walk(tree) for name in fields_named(node, layout)}
    names = [name for name in texts if name in searched] or texts[:1]
    return [path for name in names for path in layout.fields[name].sources if path not in TITLES]


def shown(source: Json | None, paths: list[str], tokens: list[str]) -> tuple[str, str]:
    """A document's title, and the stretch of its text around the first token that it shows."""
    text = next(filter(None, (" ".join(map(str, values_at(source, path))) for path in paths)), "")
    title = title_of(source, ())
    text = text.removeprefix(title).lstrip()
    lowered = text[:20_000].lower()
    at = next((found for token in tokens if (found := lowered.find(token)) >= 0), 0)
    start = text.find(" ", at - _EXCERPT // 3, at) + 1 if at > _EXCERPT // 2 else 0
    end = start + _EXCERPT
    return title or text[:80], "…" * (start > 0) + text[start:end] + "…" * (len(text) > end)
