"""An experiment in a TOML file."""

import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct

from reranker import limits
from reranker.errors import InputError, LimitError, suggestion
from reranker.inputs.documents import Columns
from reranker.inputs.files import StrPath, read_text
from reranker.inputs.json_rows import check_depth
from reranker.inputs.queries import Query, as_query, read_queries
from reranker.inputs.template import Template

S = TypeVar("S", bound=Struct)

_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
_LISTS = ("corpus", "text_column", "text_fields", "policies", "documents", "fail_if", "output")
_PATHS = ("corpus", "queries", "qrels", "template", "output", "run")


class VariantSettings(Struct, frozen=True, kw_only=True):
    """A `[variants.NAME]` table."""

    index: str | None = None
    field: str | None = None
    template: Template | None = None
    params: dict[str, float] = {}
    policy: str | None = None
    tokens: str | None = None
    run: Path | None = None


class Experiment(Struct, frozen=True, kw_only=True):
    """What a config file says. A key that it leaves out is None or empty."""

    url: str | None = None
    index: str | None = None

    corpus: list[Path] = []
    id_column: str | None = None
    title_column: str | None = None
    text_column: list[str] = []
    text_fields: list[str] = []
    analyzer: str | None = None
    shards: Annotated[int, Meta(ge=1)] | None = None

    field: str | None = None
    template: Template | None = None
    params: dict[str, float] = {}
    queries: dict[str, Any] = {}  # each a Query
    qrels: Path | None = None
    grades: str | dict[str, int] | None = None
    policies: list[str] = []
    variants: dict[str, VariantSettings] = {}
    size: Annotated[int, Meta(ge=1, le=limits.MAX_RANK)] | None = None
    documents: list[str] = []
    fail_if: list[str] = []
    output: list[Path] = []

    @property
    def columns(self) -> Columns:
        return Columns(self.id_column, self.title_column, self.text_column, self.text_fields)

    def __repr__(self) -> str:
        return f"Experiment(index={self.index!r}, ...)"  # a URL may hold a password


def load_config(path: StrPath) -> Experiment:
    """Reads the file, and the queries and the template that it names."""
    text = read_text(path, limits.MAX_SETTINGS_CHARACTERS)
    try:
        table = tomllib.loads(text)
    except RecursionError as error:
        raise LimitError(f"{path}: nested more than {limits.MAX_DEPTH} levels deep") from error
    except ValueError as error:
        hint = "; put a path with backslashes in 'single quotes'" if ":\\" in text else ""
        raise InputError(f"{path} is not valid TOML: {error}{hint}") from error
    check_depth(table, str(path))
    if not table:
        raise InputError(f"{path} sets nothing; docs/config.md lists the keys")
    return _converted(table, Experiment, Path(path), str(path))


def _converted(table: dict[str, Any], kind: type[S], config: Path, where: str) -> S:
    keys = kind.__struct_fields__
    for key in table:
        if key not in keys:
            raise InputError(f"{where}: unknown key {key[:40]!r}.{suggestion(key[:100], keys)}")
    values = {key: _value(key, value, config) for key, value in table.items()}
    try:
        return msgspec.convert(values, kind)
    except msgspec.ValidationError as error:
        raise InputError(f"{where}: {str(error).replace('`$.', '`')}") from error


def _value(key: str, value: Any, config: Path) -> Any:
    where = f"{config}: {key}"
    if key in _LISTS:
        items = value if isinstance(value, list) else [value]
        return [_scalar(key, item, config) for item in items]
    if key == "template":
        if isinstance(value, dict):
            return Template(value, where)
        if isinstance(value, str):
            inline = value.lstrip().startswith("{")
            return Template.load(value if inline else _scalar(key, value, config))
    if key == "variants" and isinstance(value, dict):
        return {
            name: _converted(table, VariantSettings, config, f"{where}.{name[:40]}")
            if isinstance(table, dict)
            else table
            for name, table in value.items()
        }
    if key == "queries":
        if isinstance(value, str):
            return read_queries(_scalar(key, value, config))
        if isinstance(value, list | dict):
            return _inline_queries(value, where)
    return _scalar(key, value, config)


def _inline_queries(value: list[Any] | dict[str, Any], where: str) -> dict[str, Query]:
    if isinstance(value, list):
        value = {str(number): query for number, query in enumerate(value, 1)}
    for id_, query in value.items():
        if id_ in Experiment.__struct_fields__:
            raise InputError(f"{where}: `{id_}` is taken for a query; move it above [queries]")
        value[id_] = as_query(query, f"{where}.{id_}")
    return value


def _scalar(key: str, value: Any, config: Path) -> Any:
    if key == "documents" and type(value) is int:
        return str(value)
    if not isinstance(value, str) or key not in (*_PATHS, "url", "index"):
        return value

    def variable(match: re.Match[str]) -> str:
        found = os.environ.get(match[1]) or match[2]
        if found is None:
            raise InputError(f"{config}: {key} needs the environment variable {match[1]}; set it")
        return found

    expanded = _VARIABLE.sub(variable, value)
    if key not in _PATHS:
        return expanded
    # A path that the user gives in a variable starts from where the user is.
    start = _VARIABLE.match(value)
    folder = Path() if start and os.environ.get(start[1]) else config.parent
    return folder / os.path.expanduser(expanded)  # noqa: PTH111 (Path's raises for `~nobody`)
