"""A policy: an IDF formula, a TF formula, and optionally other what-if settings."""

import math
import re
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from fnmatch import fnmatchcase
from functools import cache, cached_property, lru_cache
from typing import Any, Literal, TypeAlias

from reranker.errors import InputError, suggestion
from reranker.scoring import idf, policy_text, tf
from reranker.scoring.idf import Idf, IdfFunction
from reranker.scoring.tf import Tf

ENTRY_POINTS = "reranker.policies"

_FORMULAS: dict[str, Callable[[Any], tuple[Idf, Tf]]] = {
    "lucene": lambda policy: (idf.lucene, tf.bm25),
    "raw": lambda policy: (idf.raw, tf.bm25),
    "clipped": lambda policy: (idf.Clipped(), tf.bm25),
    "epsilon": lambda policy: (idf.Epsilon(policy.argument, policy.mean), tf.bm25),
    "floor": lambda policy: (idf.Floor(policy.argument), tf.bm25),
    "classic": lambda policy: (idf.Classic(), tf.bm25),
    "atire": lambda policy: (idf.Atire(), tf.bm25),
    "tfidf": lambda policy: (idf.Atire(), tf.Linear()),
    "bm25l": lambda policy: (idf.lucene, tf.Bm25L(policy.delta)),
    "bm25+": lambda policy: (idf.LvZhai(), tf.Bm25Plus(policy.delta)),
}
_ALIASES = {"plus-one": "lucene", "tf-idf": "tfidf"}
_ARGUMENTS: dict[str, float | str] = {
    "epsilon": 0.25,
    "floor": 0.01,
    "rank_bm25": 0.25,
    "bm25s": "lucene",
}

_PLAIN: dict[str, Any] = {
    "mean": None,
    "delta": None,
    "k1": None,
    "b": None,
    "k1_plus_one": None,
    "lengths": "stored",
    "counts": "engine",
    "stop": (),
    "fields": (),
    "unmatched": False,
}
_LIBRARY = {"k1": 1.5, "b": 0.75, "k1_plus_one": True, "lengths": "exact", "counts": "live"}
_UNMATCHED = _LIBRARY | {"unmatched": True}
# By name and method: the formula, and the settings that differ from the plain ones.
_PRESETS: dict[tuple[str, str | None], tuple[str, dict[str, Any]]] = {
    ("rank_bm25", None): ("epsilon", _UNMATCHED),
    ("fts5", None): ("floor", _LIBRARY | {"k1": 1.2}),
    ("bm25s", "lucene"): ("lucene", _UNMATCHED | {"k1_plus_one": False}),
    ("bm25s", "robertson"): ("clipped", _UNMATCHED | {"k1_plus_one": False}),
    ("bm25s", "atire"): ("atire", _UNMATCHED),
    ("bm25s", "bm25l"): ("bm25l", _UNMATCHED | {"delta": 0.5}),
    ("bm25s", "bm25+"): ("bm25+", _UNMATCHED | {"delta": 0.5}),
}
_DELTAS = {"bm25l": 0.5, "bm25+": 1.0}  # as Lv and Zhai recommend
_FTS5_FLOOR = 1e-6
NAMES = tuple(dict.fromkeys([*_FORMULAS, *(name for name, _ in _PRESETS), *_ALIASES]))

_ENGINE_MADE = re.compile(r"\._(\dgram|index_prefix|index_phrase)$")


@dataclass(frozen=True, repr=False)
class Policy:
    """How to score. `str(policy)` is text that `Policy.parse` reads back.

    A setting that is left out keeps the engine's value, or the library's under a preset.
    """

    name: str | IdfFunction
    argument: float | str | None = None  # epsilon's share, floor's value or bm25s's method
    _: KW_ONLY
    mean: float | None = None  # pins the vocabulary's mean IDF, for epsilon
    delta: float | None = None  # of bm25l and bm25+
    k1: float | None = None
    b: float | None = None
    k1_plus_one: bool | None = None
    lengths: Literal["stored", "exact"] | None = None
    counts: Literal["engine", "live"] | None = None  # live: every document, and none deleted
    stop: tuple[str, ...] = ()
    fields: tuple[str, ...] = ()  # if any, all other fields keep the engine's scores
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
        if self.mean is not None and self._formula_name != "epsilon":
            raise InputError(f"Only epsilon and rank_bm25 have a mean, and {self._label} has none.")
        if self.delta is not None and self._formula_name not in _DELTAS:
            raise InputError(f"Only bm25l and bm25+ have a delta, and {self._label} has none.")

    @staticmethod
    @lru_cache(maxsize=256)
    def parse(text: str) -> "Policy":
        """Reads text such as `clipped`, `floor(0.1)` or `epsilon(k1=1.5, lengths=exact)`."""
        name, settings = policy_text.read(text, _PLAIN)
        return Policy(name, **settings)

    def __str__(self) -> str:
        argument = None if self.argument == _ARGUMENTS.get(self._label) else self.argument
        settings = {key: getattr(self, key) for key in _PLAIN}
        unusual = {key: value for key, value in settings.items() if value != self._defaults[key]}
        return policy_text.write(self._label, argument, unusual)

    def __repr__(self) -> str:
        return f"Policy.parse({str(self)!r})"

    @property
    def is_preset(self) -> bool:
        return self._preset is not None

    @cached_property
    def formula(self) -> "Policy":
        """The plain policy with this one's IDF and TF, on the same fields."""
        argument = {"fts5": _FTS5_FLOOR, "bm25s": None}.get(self._label, self.argument)
        name = self._formula_name
        return Policy(name, argument, mean=self.mean, delta=self.delta, fields=self.fields)

    @cached_property
    def idf(self) -> Idf:
        name = self._formula_name
        if not isinstance(name, str):
            return idf.Custom(name)
        return _FORMULAS[name](self.formula)[0] if name in _FORMULAS else idf.Custom(_loaded(name))

    @cached_property
    def tf(self) -> Tf:
        name = self._formula_name
        own = _FORMULAS[str(name)](self.formula)[1] if name in _FORMULAS else tf.bm25
        return tf.PayingAbsentTerms(own) if self.is_preset and name in _DELTAS else own

    @cached_property
    def only_reweights(self) -> bool:
        """Whether each term's score is the engine's times a number that is the same in all hits."""
        kept = (self.k1, self.b, self.lengths, self.counts) == (None, None, "stored", "engine")
        return kept and self.tf == tf.bm25

    @cached_property
    def scores_as_engine(self) -> bool:
        return replace(self, unmatched=False, fields=()) == LUCENE

    def covers(self, field: str) -> bool:
        """Whether it rescores the field. A sub-field that the engine makes goes with its parent."""
        if not self.fields:
            return True
        names = {field, _ENGINE_MADE.sub("", field)}
        names.update(name.partition("^")[0] for name in field.split())  # as combined_fields prints
        return any(fnmatchcase(name, pattern) for name in names for pattern in self.fields)

    @property
    def _label(self) -> str:
        if isinstance(self.name, str):
            return self.name
        name = str(getattr(self.name, "__name__", "custom")).strip("<>")
        return f"own-{name}" if name in NAMES else name

    @property
    def _preset(self) -> tuple[str, dict[str, Any]] | None:
        return _PRESETS.get(
            (self._label, self.argument if isinstance(self.argument, str) else None)
        )

    @property
    def _formula_name(self) -> str | IdfFunction:
        return self._preset[0] if self._preset else self.name

    @property
    def _defaults(self) -> dict[str, Any]:
        return _PLAIN | (self._preset[1] if self._preset else {"delta": _DELTAS.get(self._label)})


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
        return _choice("bm25s's method", argument, [method for _, method in _PRESETS if method])
    if name not in _ARGUMENTS:
        hint = f" Write {label}(delta={argument})." if name in _DELTAS else ""
        raise InputError(f"The policy {label} takes no argument, but got {argument!r}.{hint}")
    return _number(f"{label}'s argument", argument)


def _checked_setting(key: str, value: Any) -> Any:
    match key:
        case "k1" | "delta":
            return _number(key, value)
        case "b":
            return _number(key, value, most=1)
        case "mean":
            return _number(key, value, least=-100, most=100)
        case "lengths":
            return _choice(key, value, ["stored", "exact"])
        case "counts":
            return _choice(key, value, ["engine", "live"])
        case "stop" | "fields":
            return _words(key, value)
    return _choice(key, str(value).lower(), ["true", "false"]) == "true"


def _words(what: str, value: Any) -> tuple[str, ...]:
    try:
        return tuple(sorted(set((value if isinstance(value, str) else " ".join(value)).split())))
    except TypeError:
        raise InputError(f"{what} must be words, not {value!r}.") from None


def _number(what: str, value: Any, least: float = 0, most: float = 1e6) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not least <= number <= most:
        raise InputError(f"{what} must be a number from {least} to {most:,.0f}, not {value!r}.")
    return number


def _choice(what: str, value: Any, choices: list[str]) -> str:
    if value not in choices:
        raise InputError(f"{what} cannot be {value!r}.{suggestion(str(value), choices)}")
    return str(value)


LUCENE = Policy("lucene")
