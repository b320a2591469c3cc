"""The ways to give fields another similarity, and what each costs a live index."""

import copy
import json
from collections.abc import Mapping
from dataclasses import dataclass

from reranker.cluster.plan import Json
from reranker.errors import UnsupportedError
from reranker.export import Step, Way
from reranker.stats.layout import Field, Layout

COSTS: dict[Way, str] = {
    "reindex": "reads and indexes every document again, into a copy. Searches and writes go on, "
    "but the copy lacks the writes that come after it starts.",
    "clone": "makes a copy in seconds, with no reindexing. Searches go on; writes are refused "
    "while it is cloned, and the copy lacks those that come later.",
    "in-place": "takes seconds and makes no copy. The index is closed meanwhile, so both "
    "searches and writes fail.",
}

_DEFAULT = "default"  # the similarity of every field that names no other
_BUILT_IN = ("BM25", "boolean")
_NAMING_TYPES = ("text", "search_as_you_type", "keyword")
# The rest describe one index, such as its uuid, or would tie the copy to its lifecycle.
_COPIED_SETTINGS = (
    *("analysis", "similarity", "mapping", "sort", "query", "knn", "codec"),
    *("number_of_shards", "number_of_replicas", "max_result_window"),
    *("max_ngram_diff", "max_shingle_diff"),
)


@dataclass(frozen=True)
class Deployment:
    steps: list[Step]
    index: str  # that has the similarities afterwards
    reached: list[str]  # further fields that get one, because they share it
    notes: list[str]


def deployment(layout: Layout, way: Way, target: str, wanted: Mapping[str, Json]) -> Deployment:
    """`wanted` is the similarity for each field, and `target` the name for a copy."""
    (source,) = layout.described
    names = {name: _similarity_name(field, way, wanted) for name, field in layout.fields.items()}
    defined: Json = {}
    for field, similarity in wanted.items():
        if names[field] in _BUILT_IN:
            raise UnsupportedError(
                f"The field {field!r} names the built-in {names[field]}, which no setting can "
                "change. Export with --way reindex."
            )
        if defined.setdefault(names[field], similarity) != similarity:
            raise UnsupportedError(
                f"The field {field!r} shares its similarity with another, but needs one of its "
                "own. Pin one mean for both, as in epsilon(mean=7)"
                + (", or export with --way reindex." if way != "reindex" else ".")
            )
    reached = [
        name
        for name, field in layout.fields.items()
        if field.has_terms and name not in wanted and names[name] in defined
    ]
    if way == "reindex":
        return Deployment(_reindex(layout, target, defined, names), target, reached, [])
    settings = layout.described[source]["settings"]["index"]
    old = {name: settings.get("similarity", {}).get(name, {"type": "BM25"}) for name in defined}
    index = target if way == "clone" else source
    steps = [
        *(_clone(source, target, settings) if way == "clone" else ()),
        Step(f"Close {index}, since only then can a similarity change", "POST", f"/{index}/_close"),
        Step("Set the similarity", "PUT", f"/{index}/_settings", _replacing(old, defined)),
        Step("Open it", "POST", f"/{index}/_open?wait_for_active_shards=1"),
    ]
    undo = f"To undo it, repeat the steps with {json.dumps(_replacing(defined, old))}"
    return Deployment(steps, index, reached, [undo] if way == "in-place" else [])


def _owner(field: Field) -> str | None:
    """The field whose mapping can name this one's similarity."""
    if not field.engine_made:
        return field.name if field.type in _NAMING_TYPES else None
    return field.name.rpartition(".")[0] if field.type == "search_as_you_type" else None


def _similarity_name(field: Field, way: Way, wanted: Mapping[str, Json]) -> str:
    """What the field's similarity is called afterwards. Only a new mapping can rename it."""
    owner = _owner(field)
    if owner is None:
        return _DEFAULT
    if way != "reindex" or owner not in wanted:
        return str(field.definition.get("similarity", _DEFAULT))
    number = [*wanted.values()].index(wanted[owner])
    return f"reranker_{number + 1}" if number else "reranker"


def _reindex(layout: Layout, target: str, defined: Json, names: Mapping[str, str]) -> list[Step]:
    ((source, described),) = layout.described.items()
    settings = {k: v for k, v in described["settings"]["index"].items() if k in _COPIED_SETTINGS}
    settings["similarity"] = settings.get("similarity", {}) | defined
    mappings = copy.deepcopy(described["mappings"])
    for name, field in layout.fields.items():
        if _owner(field) == name and names[name] in defined.keys() - {_DEFAULT}:
            _definition(mappings, field)["similarity"] = names[name]
    create = {"settings": settings, "mappings": mappings}
    fill = {"source": {"index": source}, "dest": {"index": target, "op_type": "create"}}
    return [
        Step("Create a copy whose fields have the similarity", "PUT", f"/{target}", create),
        Step("Fill it", "POST", "/_reindex?refresh=true", fill),
    ]


def _definition(mappings: Json, field: Field) -> Json:
    node: Json = mappings
    path = field.path
    while path not in node["properties"]:
        parent = next(key for key in node["properties"] if path.startswith(f"{key}."))
        node, path = node["properties"][parent], path[len(parent) + 1 :]
    node = node["properties"][path]
    suffix = field.name[len(field.path) + 1 :]
    definition: Json = node["fields"][suffix] if suffix else node
    return definition


def _clone(source: str, target: str, settings: Json) -> list[Step]:
    own = {
        "index.blocks.write": None,
        "index.number_of_replicas": settings.get("number_of_replicas"),
        **{f"index.lifecycle.{key}": None for key in settings.get("lifecycle", ())},
    }
    path = f"/{source}/_clone/{target}?wait_for_active_shards=1"
    clone = Step("Clone it", "POST", path, {"settings": own})
    if settings.get("blocks", {}).get("write") == "true":
        return [clone]
    return [
        Step(
            f"Block writes to {source}", "PUT", f"/{source}/_settings", {"index.blocks.write": True}
        ),
        clone,
        Step("Allow writes again", "PUT", f"/{source}/_settings", {"index.blocks.write": None}),
    ]


def _replacing(old: Json, new: Json) -> Json:
    """Settings are merged, so those that the new similarity lacks must be cleared."""
    return dict.fromkeys(_flat(old, "index.similarity")) | _flat(new, "index.similarity")


def _flat(value: object, key: str) -> Json:
    if not isinstance(value, dict):
        return {key: value}
    return {k: v for name, part in value.items() for k, v in _flat(part, f"{key}.{name}").items()}
