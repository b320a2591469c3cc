"""Analyzers that split text as BM25 libraries do, from parts that every engine has."""

import unicodedata
from collections.abc import Callable, Iterable
from typing import Any

from reranker.cluster.plan import Json

# Lucene refuses a document with a term of over 32,766 bytes; a UTF-16 unit takes at most three.
LONGEST_TOKEN = 32_766 // 3

# bm25s.stopwords.STOPWORDS_EN is Lucene's English list.
_STOP = {"type": "stop", "stopwords": "_english_"}
_TRUNCATE = {"type": "truncate", "length": LONGEST_TOKEN}

# Lucene lower-cases each character alone, and Python does not: a dotted I becomes two characters,
# and a sigma at the end of a word takes its final form.
_CASED = r"[\p{IsLowercase}\p{IsUppercase}\p{Lt}]"
_IGNORED = r"[\p{Mn}\p{Me}\p{Cf}\p{Lm}\p{Sk}'.:\u00b7\u0387\u2018\u2019]"
_DOTTED_I = {"type": "pattern_replace", "pattern": "\u0130", "replacement": "i\u0307"}
_FINAL_SIGMA = {
    "type": "pattern_replace",
    "pattern": f"\u03a3(?<={_CASED}{_IGNORED}{{0,8}}\u03a3)(?!{_IGNORED}*+{_CASED})",
    "replacement": "\u03c2",
}


def _runs_of(pattern: str) -> Json:
    return {"type": "pattern", "pattern": pattern, "group": 0}


def _split() -> Json:
    """`str.split()`. The engine's own tokenizer keeps no-break spaces and cuts at 255."""
    spaces = (chr(code) for code in range(0x3001) if chr(code).isspace())
    return {
        "type": "char_group",
        "tokenize_on_chars": [_escaped(space) for space in spaces],
        "max_token_length": 2**20,
    }


def _alnum() -> Json:
    kelvin = "\u212a"  # lower-cases to k
    return _parts([_DOTTED_I], _runs_of(f"[A-Za-z0-9{kelvin}]+"), ["lowercase"])


def _whitespace() -> Json:
    return _parts([], _split(), [])


def _rank_bm25() -> Json:
    return _parts([_DOTTED_I, _FINAL_SIGMA], _split(), ["lowercase"])


def _bm25s() -> Json:
    # Python's \w, unlike Java's, leaves out combining marks and takes in numbers such as ½.
    words = _runs_of(r"[\p{L}\p{N}_]{2,}")
    return _parts([_DOTTED_I, _FINAL_SIGMA], words, ["lowercase", _STOP])


def _fts5() -> Json:
    """SQLite's unicode61 with remove_diacritics=1, which leaves a letter with two marks alone."""
    folds = {}
    marks = set()
    for letter in map(chr, range(0xC0, 0x2130)):
        base, *rest = list(unicodedata.normalize("NFD", letter))
        folded = letter.casefold() if len(letter.casefold()) == 1 else letter.lower()
        if base.isascii() and base.isalpha() and len(rest) == 1:
            folds[letter] = base.lower()
            marks.add(rest[0])
        elif folded != letter.lower() and letter.isalpha():
            folds[letter] = folded
    folds |= {"\u00b5": "\u03bc", "\u1e9b": "s"} | dict.fromkeys(sorted(marks), "")
    mapping = {
        "type": "mapping",
        "mappings": [f"{_escaped(old)}=>{_escaped(new)}" for old, new in folds.items()],
    }
    # SQLite knows Unicode 6.1, and takes any later character for a letter. These are common ones.
    later = r"\u2066-\u2069\u20ba-\u20c0\x{1f3fb}-\x{1f3ff}\x{1f900}-\x{1faff}"
    return _parts([mapping], _runs_of(rf"[\p{{L}}\p{{N}}\p{{Co}}\p{{Cn}}{later}]+"), ["lowercase"])


ANALYZERS: dict[str, Callable[[], Json]] = {
    "alnum": _alnum,
    "whitespace": _whitespace,
    "rank_bm25": _rank_bm25,
    "bm25s": _bm25s,
    "fts5": _fts5,
}


def analysis_settings(name: str) -> Json:
    """The `analysis` index settings that define `name`. Any other name is the engine's own."""
    if name not in ANALYZERS:
        return {}
    settings: Json = {}

    def define(kind: str, number: int, part: Json | str) -> str:
        if isinstance(part, str):
            return part
        settings.setdefault(kind, {})[f"{name}_{number}"] = part
        return f"{name}_{number}"

    steps = {
        kind: [define(kind, number, part) for number, part in enumerate(parts, 1)]
        for kind, parts in ANALYZERS[name]().items()
    }
    analyzer: dict[str, Any] = {"type": "custom", **steps, "tokenizer": steps["tokenizer"][0]}
    return {**settings, "analyzer": {name: analyzer}}


def _parts(char_filters: list[Json], tokenizer: Json, filters: Iterable[Json | str]) -> Json:
    return {"char_filter": char_filters, "tokenizer": [tokenizer], "filter": [*filters, _TRUNCATE]}


def _escaped(text: str) -> str:
    return "".join(f"\\u{ord(character):04x}" for character in text)
