"""The indices behind a name, and how each of their fields is indexed."""

from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from reranker.cluster.plan import Json
from reranker.errors import InputError, suggestion

DEFAULT_FIELD = "text"
_POINTS = {"long", "integer", "short", "byte", "double", "float", "date", "ip", "token_count"}


@dataclass(frozen=True)
class Field:
    name: str
    type: str
    path: str  # where a document holds it: a multi-field's is its parent's
    sources: tuple[str, ...]  # the paths whose values end up in it, copy_to included
    in_source: bool
    nested: bool
    analyzers: tuple[str | None, str | None] | None  # for searches and phrases, if not the index's
    measures_length: bool  # its scores depend on how many tokens a document has
    length_field: str | None  # a token_count of it
    settings: str  # all else that shapes its terms and scores, to compare between indices

    @property
    def has_terms(self) -> bool:
        return self.type in ("text", "keyword") and not self.nested

    @property
    def constant(self) -> bool:
        """Whether a match on it is sure to have no IDF."""
        return self.type in _POINTS


@dataclass(frozen=True)
class Index:
    name: str
    uuid: str
    shards: int
    most_hits: int  # in one reply
    fields: dict[str, Field]
    alias: Json  # the filter and routing through which it was reached


class Layout:
    def __init__(self, name: str, reply: Json) -> None:
        if not reply:
            raise InputError(f"No index matches {name!r}. Check its name.")
        self.name = name
        self.indices = [_index(index, body, name) for index, body in sorted(reply.items())]
        self.shards = sum(index.shards for index in self.indices)
        self.most_hits = min(index.most_hits for index in self.indices)
        self.fields = {n: f for index in self.indices for n, f in index.fields.items()}
        self.colon_fields = tuple(sorted((f for f in self.fields if ":" in f), key=len)[::-1])
        self._uneven = {
            n for index in self.indices for n, f in index.fields.items() if f != self.fields[n]
        }

    def predictable(self, name: str) -> Field | None:
        """The field, if we can tell from here which terms a query on it will have."""
        field = self.fields.get(name)
        if field and field.has_terms and field.analyzers and name not in self._uneven:
            return field
        return None

    def may_have(self, name: str) -> bool:
        """Some types, such as flattened, have fields below them that no mapping lists."""
        parents = [name[:at] for at, character in enumerate(name) if character == "."]
        kinds = [self.fields[parent].type for parent in parents if parent in self.fields]
        return name in self.fields or any(kind not in ("text", "keyword") for kind in kinds)

    def text_fields(self) -> list[str]:
        return [n for n, field in self.fields.items() if field.type == "text" and not field.nested]

    def text_field(self, name: str | None) -> str:
        """The field for a text query: the named one, `text`, or the only text field."""
        texts = self.text_fields()
        if name is None:
            whole = [text for text in texts if self.fields[text].path == text] or texts
            if DEFAULT_FIELD in texts or len(whole) == 1:
                return DEFAULT_FIELD if DEFAULT_FIELD in texts else whole[0]
            if not texts:
                raise InputError(f"The index {self.name!r} has no text field to search.")
            raise InputError(f"Name the field to search with --field.{suggestion('', texts)}")
        if name not in self.fields:
            raise self.no_field(name)
        if name not in texts:
            kind = "nested" if self.fields[name].nested else self.fields[name].type
            raise InputError(f"The field {name!r} is {kind}, not text.{suggestion(name, texts)}")
        return name

    def no_field(self, name: str) -> InputError:
        advice = suggestion(name, self.text_fields())
        return InputError(f"The index {self.name!r} has no field {name!r}.{advice}")


def _index(name: str, body: Json, reached_as: str) -> Index:
    settings, mapping = body["settings"]["index"], body.get("mappings", {})
    found = list(_walk(mapping.get("properties", {})))
    copied: dict[str, list[str]] = {}
    for _, path, definition, _ in found:
        for target in _listed(definition.get("copy_to")):
            copied.setdefault(target, []).append(path)
    found += [(n, n, {"type": "runtime"}, False) for n in mapping.get("runtime", {})]
    definitions = {field: definition for field, _, definition, _ in found}
    fields = {}
    for field, path, definition, nested in found:
        sources = (path, *copied.get(path, ()))
        measures = definition.get("norms", True) and definition.get("index_options") != "docs"
        kind = definition.get("type", "object")
        fields[field] = Field(
            field,
            kind,
            path,
            sources,
            all(_in_source(source, mapping.get("_source", {})) for source in sources),
            nested,
            _analyzers(definition, settings.get("analysis", {}).get("analyzer", {})),
            measures_length=kind == "text" and measures,
            length_field=_length_field(field, definition, definitions),
            settings=repr((definition, settings.get("analysis"), settings.get("similarity"))),
        )
    return Index(
        name,
        settings.get("uuid", ""),
        int(settings["number_of_shards"]),
        int(settings.get("max_result_window", 10_000)),
        fields,
        next(filter(None, map(body.get("aliases", {}).get, reached_as.split(","))), {}),
    )


def _walk(
    properties: Json, prefix: str = "", nested: bool = False
) -> Iterator[tuple[str, str, Json, bool]]:
    """Each field's name, path and definition, and whether it is nested."""
    for name, definition in properties.items():
        path = prefix + name
        if "properties" in definition:
            inside = nested or definition.get("type") == "nested"
            yield from _walk(definition["properties"], f"{path}.", inside)
            continue
        yield path, path, definition, nested
        for suffix, multi_field in definition.get("fields", {}).items():
            yield f"{path}.{suffix}", path, multi_field, nested


def _analyzers(definition: Json, defined: Json) -> tuple[str | None, str | None] | None:
    """None where the mapping leaves the answer to rules that differ between engines."""
    search = definition.get("search_analyzer")
    if definition.get("type") == "text" and not search and "default_search" in defined:
        return None
    if definition.get("index") is False or "default_search_quoted" in defined:
        return None
    if definition.get("index_phrases") or definition.get("split_queries_on_whitespace"):
        return None
    return search, definition.get("search_quote_analyzer", search)


def _length_field(name: str, definition: Json, definitions: Json) -> str | None:
    counter = definitions.get(f"{name}.length", {})
    counts_tokens = counter.get("type") == "token_count" and counter.get("doc_values", True)
    same_tokens = counter.get("analyzer") == definition.get("analyzer", "default")
    if counts_tokens and same_tokens and counter.get("enable_position_increments") is False:
        return f"{name}.length"
    return None


def _in_source(path: str, source: Json) -> bool:
    def named_in(patterns: list[str]) -> bool:
        return any(fnmatchcase(path, p) or fnmatchcase(path, f"{p}.*") for p in patterns)

    included = not source.get("includes") or named_in(source["includes"])
    return source.get("enabled", True) and included and not named_in(source.get("excludes", []))


def _listed(value: Any) -> list[str]:
    return [value] if isinstance(value, str) else value or []
