"""A policy: an IDF formula, and optionally other what-if settings."""

import json
import math
import re
from dataclasses import KW_ONLY, dataclass, replace
from functools import cache, cached_property, lru_cache
from typing import Any, Literal, TypeAlias

from reranker.errors import InputError, suggestion
from reranker.scoring import idf
from reranker.scoring.idf import Floats, IdfFunction

ENTRY_POINTS = "reranker.policies"

_FORMULAS = {
    "lucene": idf.lucene,
    "raw": idf.raw,
    "clipped": idf.floor,
    "classic": idf.classic,
    "atire": idf.atire,
    "tfidf": idf.atire,
}
_ALIASES = {"plus-one": "lucene", "tf-idf": "tfidf"}
_ARGUMENTS: dict[str, float | str] = {
    "epsilon": 0.25,
    "floor": 0.01,
    "rank_bm25": 0.25,
    "bm25s": "lucene",
}
_BM25S_METHODS = {"lucene": "lucene", "robertson": "clipped", "atire": "atire"}

_PLAIN: dict[str, Any] = {
    "k1": None,
    "b": None,
    "k1_plus_one": None,
    "lengths": "stored",
    "counts": "engine",
    "stop": (),
    "unmatched": False,
}
_LIBRARY = _PLAIN | {"b": 0.75, "k1_plus_one": True, "lengths": "exact", "counts": "live"}
_PRESETS = {
    "rank_bm25": _LIBRARY | {"k1": 1.5, "unmatched": True},
    "bm25s": _LIBRARY | {"k1": 1.5, "unmatched": True, "k1_plus_one": False},
    "fts5": _LIBRARY | {"k1": 1.2},
}
NAMES = tuple(dict.fromkeys([*_FORMULAS, *_ARGUMENTS, *_PRESETS, *_ALIASES]))

_CALL = re.compile(r"\s*([\w.-]+)\s*(?:\((.*)\))?\s*", re.DOTALL)
_SETTING = re.compile(r'\s*(?:(\w+)\s*=\s*)?("(?:[^"\\]|\\.)*"\s*|[^,"=]+)(?:,|$)')


@dataclass(frozen=True, repr=False)
class Policy:
    """How to score. `str(policy)` is text that `Policy.parse` reads back.

    A setting that is left out keeps the engine's value, or the library's under a preset.
    """

    name: str | IdfFunction
    argument: float | str | None = None  # epsilon's share, floor's value or bm25s's method
    _: KW_ONLY
    k1: float | None = None
    b: float | None = None
    k1_plus_one: bool | None = None
    lengths: Literal["stored", "exact"] | None = None
    counts: Literal["engine", "live"] | None = None  # live: every document, and none deleted
    stop: tuple[str, ...] = ()
    unmatched: bool | None = None

    def __post_init__(self) -> None:
        def settle(key: str, value: Any) -> None:
            object.__setattr__(self, key, value)

        if isinstance(self.name, str):
            settle("name", _known_name(self.name))
        elif not callable(self.name):
            raise InputError(f"A policy is a name or a function of n and N, not {self.name!r}.")
        settle("argument", _checked_argument(self._label, self.name, self.argument))
        for key, default in self._defaults.items():
            value = getattr(self, key)
            settle(key, default if value is None else _checked_setting(key, value))
        if self.name == "tfidf" and (self.k1, self.b, self.lengths) != (None, None, "stored"):
            raise InputError("tfidf has no k1, b or lengths: its score is freq * ln(N / n).")

    @staticmethod
    @lru_cache(maxsize=256)
    def parse(text: str) -> "Policy":
        """Reads text such as `clipped`, `floor(0.1)` or `epsilon(k1=1.5, lengths=exact)`."""
        call = _CALL.fullmatch(text)
        inside = (call[2] or "").strip() if call else ""
        found = list(_SETTING.finditer(inside))
        if not call or "".join(setting[0] for setting in found) != inside:
            raise InputError(
                f"Cannot read the policy {text!r}. Write it like epsilon(0.25, b=0.4)."
            )
        settings: dict[str, Any] = {}
        for setting in found:
            key, value = setting[1] or "argument", setting[2].strip()
            if setting[1] and key not in _PLAIN:
                raise InputError(f"A policy has no setting {key!r}.{suggestion(key, _PLAIN)}")
            if key in settings:
                raise InputError(f"The policy {text!r} has more than one {key}.")
            settings[key] = _unquoted(value)
        return Policy(call[1], **settings)

    def __str__(self) -> str:
        parts = [] if self.argument == _ARGUMENTS.get(self._label) else [str(self.argument)]
        for key, default in self._defaults.items():
            if (value := getattr(self, key)) != default:
                parts.append(f"{key}={_written(value)}")
        return f"{self._label}({', '.join(parts)})" if parts else self._label

    def __repr__(self) -> str:
        return f"Policy.parse({str(self)!r})"

    @property
    def is_preset(self) -> bool:
        return self.name in _PRESETS

    @property
    def is_custom(self) -> bool:
        return self.name not in NAMES

    @cached_property
    def formula(self) -> "Policy":
        """The plain policy with this one's IDF."""
        if self.name == "rank_bm25":
            return Policy("epsilon", self.argument)
        if self.name == "bm25s":
            return Policy(_BM25S_METHODS[str(self.argument)])
        if self.name == "fts5":
            return Policy("floor", 1e-6)
        return Policy(self.name, self.argument)

    @property
    def uses_mean(self) -> bool:
        return self.formula.name == "epsilon"

    @cached_property
    def only_reweights(self) -> bool:
        """Whether each term's score is the engine's times a number that is the same in all hits."""
        kept = (self.k1, self.b, self.lengths, self.counts) == (None, None, "stored", "engine")
        return kept and self.name != "tfidf"

    @cached_property
    def scores_as_engine(self) -> bool:
        return replace(self, unmatched=False) == LUCENE

    def idf(self, n: Floats, N: Floats, mean: Floats | float = math.nan) -> Floats:
        """The IDF of each pair of counts. `mean` is the vocabulary's mean raw IDF."""
        name, argument = self.formula.name, self.formula.argument
        if not isinstance(name, str):
            return idf.custom(name, n, N)
        if name in _FORMULAS:
            return _FORMULAS[name](n, N)
        if isinstance(argument, float):
            if name == "epsilon":
                return idf.epsilon(n, N, argument * mean)
            return idf.floor(n, N, argument)
        return idf.custom(_loaded(name), n, N)

    @property
    def _label(self) -> str:
        if isinstance(self.name, str):
            return self.name
        name = str(getattr(self.name, "__name__", "custom")).strip("<>")
        return f"own-{name}" if name in NAMES else name

    @property
    def _defaults(self) -> dict[str, Any]:
        defaults = _PRESETS.get(self._label, _PLAIN)
        return defaults | {"k1_plus_one": True} if self.argument == "atire" else defaults


PolicyLike: TypeAlias = Policy | str | IdfFunction


def as_policy(policy: PolicyLike, *, unmatched: bool | None = None) -> Policy:
    if not isinstance(policy, Policy):
        policy = Policy.parse(policy) if isinstance(policy, str) else Policy(policy)
    return policy if unmatched is None else replace(policy, unmatched=unmatched)


@cache
def _registered() -> dict[str, Any]:
    from importlib.metadata import entry_points

    return {point.name: point for point in entry_points(group=ENTRY_POINTS)}


@cache
def _loaded(name: str) -> IdfFunction:
    try:
        function: IdfFunction = _registered()[name].load()
    except Exception as error:
        raise InputError(f"The registered policy {name!r} cannot be loaded: {error!r}.") from error
    return function


def _known_name(name: str) -> str:
    if name in NAMES or name in _registered():
        return _ALIASES.get(name, name)
    raise InputError(f"There is no policy {name!r}.{suggestion(name, [*NAMES, *_registered()])}")


def _checked_argument(label: str, name: object, argument: Any) -> float | str | None:
    if argument is None:
        return _ARGUMENTS.get(label)
    if name == "bm25s":
        return _choice("bm25s's method", argument, list(_BM25S_METHODS))
    if name not in _ARGUMENTS:
        raise InputError(f"The policy {label} takes no argument, but got {argument!r}.")
    return _number(f"{label}'s argument", argument, most=1e6)


def _checked_setting(key: str, value: Any) -> Any:
    match key:
        case "k1":
            return _number(key, value, most=1e6)
        case "b":
            return _number(key, value, most=1)
        case "lengths":
            return _choice(key, value, ["stored", "exact"])
        case "counts":
            return _choice(key, value, ["engine", "live"])
        case "stop":
            words = value if isinstance(value, str) else " ".join(value)
            return tuple(sorted(set(words.split())))
    return _choice(key, str(value).lower(), ["true", "false"]) == "true"


def _number(what: str, value: Any, most: float) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not 0 <= number <= most:
        raise InputError(f"{what} must be a number from 0 to {most:,.0f}, not {value!r}.")
    return number


def _choice(what: str, value: Any, choices: list[str]) -> str:
    if value not in choices:
        raise InputError(f"{what} cannot be {value!r}.{suggestion(str(value), choices)}")
    return str(value)


def _unquoted(value: str) -> str:
    try:
        return str(json.loads(value)) if value.startswith('"') else value.strip("'")
    except ValueError as error:
        raise InputError(f"Cannot read the quoted text {value}: {error}") from error


def _written(value: Any) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(" ".join(value) if isinstance(value, tuple) else value, ensure_ascii=False)


LUCENE = Policy("lucene")
