"""The indices behind a name, and how each of their fields is indexed."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cache

from reranker.cluster.plan import Json
from reranker.errors import InputError, suggestion
from reranker.query.index_wide import NO_TERM
from reranker.query.parser import listed
from reranker.scoring.labels import fields_of
from reranker.stats import analyzers

DEFAULT_FIELD = "text"
TEXT_TYPES = ("text", "search_as_you_type")
_TERM_TYPES = (*TEXT_TYPES, "keyword", "boolean", "match_only_text")
_OPENSEARCH_VERSION = 1 << 27  # a bit that its version numbers have
_NUMBERS = {"long", "integer", "short", "byte", "double", "float", "date", "ip", "token_count"}


@dataclass(frozen=True)
class Field:
    name: str
    type: str
    path: str  # where a document holds it: a multi-field's is its parent's
    sources: tuple[str, ...]  # the paths whose values end up in it, copy_to included
    in_source: bool
    nested: str | None  # the path of the nested documents that hold it
    analyzer: str  # at index time
    search_analyzers: tuple[str, str] | None  # for words and for phrases, if we can tell
    measures_length: bool  # its scores depend on how many tokens a document has
    length_field: str | None  # a token_count of it
    definition: Json
    analysis: Json  # the index's settings for it, which must agree between indices too
    similarity: Json
    engine_made: bool = False  # such as `._2gram`, which no mapping lists

    @property
    def has_terms(self) -> bool:
        return self.type in _TERM_TYPES

    @property
    def has_term_vectors(self) -> bool:
        """The engine makes none for the others, so their counts come from searches."""
        return self.has_terms and self.type != "boolean" and not self.nested


@dataclass(frozen=True)
class Index:
    name: str
    shards: int
    most_hits: int  # in one reply
    fields: dict[str, Field]
    filters: list[Json]  # of the aliases that lead to it; a document must pass one
    routed: bool  # an alias searches only some of its shards
    replicated: bool  # it may have copies, which can differ in their deleted documents
    needs_routing: bool
    numbered: bool  # its documents have sequence numbers


class Layout:
    def __init__(self, name: str, described: Json) -> None:
        if not described:
            raise InputError(f"No index matches {name!r}. Check its name.")
        self.name, self.described = name, described
        self.indices = [_index(index, body, name) for index, body in sorted(described.items())]
        self.shards = sum(index.shards for index in self.indices)
        self.most_hits = min(index.most_hits for index in self.indices)
        self.filtered = any(index.filters for index in self.indices)
        self.routed = any(index.routed for index in self.indices)
        self.replicated = any(index.replicated for index in self.indices)
        self.numbered = all(index.numbered for index in self.indices)
        self.is_opensearch = any(_is_opensearch(b["settings"]["index"]) for b in described.values())
        every = [field for index in self.indices for field in index.fields.values()]
        # Where the indices disagree on a field's type, the one with terms is the one that scores.
        self.fields = {f.name: f for f in sorted(every, key=lambda field: field.has_terms)}
        mappings = (body.get("mappings", {}) for body in described.values())
        self.nested_paths = sorted({path for one in mappings for path in _nested_paths(one)})
        self.types = {field.type for field in every}
        self.colon_fields = tuple(sorted((f for f in self.fields if ":" in f), key=len)[::-1])
        self._uneven = {field.name for field in every if field != self.fields[field.name]}
        self.can_be_reloaded = any(
            analyzers.can_be_reloaded(analyzer, analysis)
            for body in described.values()
            for analysis in [body["settings"]["index"].get("analysis", {})]
            for analyzer in analysis.get("analyzer", {})
        )
        # A field, if the term vectors of a text tell which terms a query for it will have.
        self.predictable = {
            name: field
            for name, field in self.fields.items()
            if field.has_term_vectors and field.search_analyzers and name not in self._uneven
        }.get
        self.takes_words_singly = cache(self._takes_words_singly)
        self.text_field = cache(self._text_field)

    def has_no_idf(self, name: str) -> bool:
        return (
            name in self.fields and self.fields[name].type in _NUMBERS and name not in self._uneven
        )

    def may_have(self, name: str) -> bool:
        """Some types, such as flattened, have fields below them that no mapping lists."""
        if name in self.fields:
            return True
        parents = [name[:at] for at, character in enumerate(name) if character == "."]
        above = [self.fields[parent] for parent in parents if parent in self.fields]
        return not all(field.has_terms for field in above)

    def fields_behind(self, printed: str) -> list[str]:
        """The fields with terms behind a leaf's field. combined_fields prints a list of them."""
        names = fields_of(printed, self.fields)
        return [name for name in names if name in self.fields and self.fields[name].has_terms]

    def term_query(self, name: str, token: str) -> Json:
        """A query for a term as the index holds it."""
        return self._where_it_has_terms(name, {"term": {name: self._value(name, token)}})

    def terms_filter(self, name: str, tokens: Iterable[str]) -> Json:
        """The documents with any of these terms, in one clause."""
        values = [self._value(name, token) for token in tokens]
        return self._where_it_has_terms(name, {"terms": {name: values}})

    def _value(self, name: str, token: str) -> str | bool:
        return token == "T" if self.fields[name].type == "boolean" else token

    def _where_it_has_terms(self, name: str, query: Json) -> Json:
        if name not in self._uneven:
            return query
        alike = [i.name for i in self.indices if name in i.fields and i.fields[name].has_terms]
        return {"bool": {"must": query, "filter": {"terms": {"_index": alike}}}}

    def field_counters(self, printed: Iterable[str]) -> list[Json]:
        """Queries with no hit, for which every shard counts these fields' documents."""
        names = {name for field in printed if self.shards > 1 for name in self.fields_behind(field)}
        return [*map(self._field_counter, sorted(names))]

    def _field_counter(self, name: str) -> Json:
        field = self.fields[name]
        indexed = field.definition.get("index", True) and name not in self._uneven
        if self.is_opensearch and field.type == "keyword" and indexed:
            return {"span_term": {name: NO_TERM}}  # from 3.0, a `term` there needs no statistics
        return self.term_query(name, NO_TERM)

    def random(self, seed: int) -> Json:
        """The options of a random_score, which takes a seed only beside a field."""
        return {"seed": seed, "field": "_seq_no"} if self.numbered else {}

    def text_fields(self) -> list[str]:
        """Those that a plain `match` can search."""
        texts = (field for field in self.fields.values() if field.type in TEXT_TYPES)
        return [field.name for field in texts if not (field.nested or field.engine_made)]

    def no_field(self, name: str) -> InputError:
        advice = suggestion(name, self.text_fields())
        return InputError(f"The index {self.name!r} has no field {name!r}.{advice}")

    def _text_field(self, name: str | None) -> str:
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
        field = self.fields[name]
        if field.nested or field.type not in TEXT_TYPES:
            kind = "nested" if field.nested else field.type
            raise InputError(f"The field {name!r} is {kind}, not text.{suggestion(name, texts)}")
        return name

    def _takes_words_singly(self, field: str, analyzer: str) -> bool:
        return analyzers.takes_words_singly(analyzer, self.fields[field].analysis)


def _index(name: str, body: Json, reached_as: str) -> Index:
    settings, mapping = body["settings"]["index"], body.get("mappings", {})
    found = list(_walk(mapping.get("properties", {})))
    copied: dict[str, list[str]] = {}
    for _, path, definition, _ in found:
        for target in listed(definition.get("copy_to")):
            copied.setdefault(target, []).append(path)
    found += [(n, n, {"type": "runtime"}, None) for n in mapping.get("runtime", {})]
    definitions = {field: definition for field, _, definition, _ in found}
    analysis = settings.get("analysis", {})
    defined = analysis.get("analyzer", {})
    fields = {}
    for field, path, definition, nested in found:
        sources = (path, *copied.get(path, ()))
        measures = definition.get("norms", True) and definition.get("index_options") != "docs"
        kind = definition.get("type", "object")
        analyzer = definition.get("analyzer", "default")
        analyzer = "standard" if analyzer == "default" and analyzer not in defined else analyzer
        fields[field] = Field(
            field,
            kind,
            path,
            sources,
            all(_in_source(source, mapping.get("_source", {})) for source in sources),
            nested,
            analyzer,
            _search_analyzers(definition, analyzer, defined),
            kind in TEXT_TYPES and measures,
            _length_field(field, definition, definitions),
            definition,
            analysis,
            settings.get("similarity", {}),
        )
        fields |= {made.name: made for made in _engine_made(fields[field], settings)}
    aliases = _aliases_to(name, body.get("aliases", {}), reached_as)
    return Index(
        name,
        int(settings["number_of_shards"]),
        int(settings.get("max_result_window", 10_000)),
        fields,
        [alias["filter"] for alias in aliases] if all("filter" in a for a in aliases) else [],
        any("search_routing" in alias for alias in aliases),
        settings.get("number_of_replicas") != "0",
        bool(mapping.get("_routing", {}).get("required")),
        settings.get("disable_sequence_numbers") != "true",
    )


def _is_opensearch(settings: Json) -> bool:
    """Whether it made the index."""
    return bool(int(settings.get("version", {}).get("created", 0)) & _OPENSEARCH_VERSION)


def _aliases_to(index: str, aliases: Json, expression: str) -> list[Json]:
    """The aliases through which an expression reaches an index; none if it names the index."""
    reached: set[str] = set()
    for part in expression.split(","):
        names = {name for name in (index, *aliases) if fnmatchcase(name, part.removeprefix("-"))}
        reached = reached - names if part.startswith("-") else reached | names
    return [] if index in reached else [aliases[name] for name in sorted(reached)]


def _walk(
    properties: Json, prefix: str = "", nested: str | None = None
) -> Iterator[tuple[str, str, Json, str | None]]:
    """Each field's name, path and definition, and the nested path that it is under."""
    for name, definition in properties.items():
        path = prefix + name
        if "properties" in definition:
            inside = path if definition.get("type") == "nested" else nested
            yield from _walk(definition["properties"], f"{path}.", inside)
            continue
        yield path, path, definition, nested
        for suffix, multi_field in definition.get("fields", {}).items():
            yield f"{path}.{suffix}", path, multi_field, nested


def _nested_paths(mapping: Json, prefix: str = "") -> Iterator[str]:
    for name, definition in mapping.get("properties", {}).items():
        yield from [prefix + name] * (definition.get("type") == "nested")
        yield from _nested_paths(definition, f"{prefix}{name}.")


def _engine_made(field: Field, settings: Json) -> Iterator[Field]:
    definition, suffixes = field.definition, []
    if field.type == "search_as_you_type":
        sizes = range(2, int(definition.get("max_shingle_size", 3)) + 1)
        suffixes = [*(f"_{size}gram" for size in sizes), "_index_prefix"]
    # Elasticsearch lets no query or term vector name these two.
    if _is_opensearch(settings):
        suffixes += ["_index_prefix"] * ("index_prefixes" in definition)
        suffixes += ["_index_phrase"] * bool(definition.get("index_phrases"))
    for suffix in suffixes:
        name = f"{field.name}.{suffix}"
        yield replace(field, name=name, search_analyzers=None, length_field=None, engine_made=True)


def _search_analyzers(definition: Json, analyzer: str, defined: Json) -> tuple[str, str] | None:
    """None where the mapping leaves the answer to rules that differ between engines."""
    search = definition.get("search_analyzer")
    if definition.get("index") is False or definition.get("split_queries_on_whitespace"):
        return None
    if definition.get("type") == "keyword":
        return None if "normalizer" in definition else ("keyword", "keyword")
    if "default_search_quoted" in defined or ("default_search" in defined and not search):
        return None
    return search or analyzer, definition.get("search_quote_analyzer") or search or analyzer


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
