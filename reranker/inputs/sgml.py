"""TREC's SGML: documents between `<DOC>` tags. It is not XML, as tags go unclosed and `&` bare."""

import html
import re
from collections import defaultdict
from collections.abc import Iterator

from reranker.errors import InputError
from reranker.inputs.files import Problem, Row, Rows, TextFile, check_size
from reranker.inputs.tables import first_lines

_DOC = re.compile(r"(?i)(</?doc(?:\s[^<>]*)?>)")
_TAG = re.compile(r"<(/?)([A-Za-z][\w.-]*+)[^<>]*+>|<[!?][^<>]*+>")
_ID_ATTRIBUTE = re.compile(r"""(?i)\sid\s*=\s*["']?([^"'\s>]+)""")
_COLUMNS = {
    "docno": "docno",
    **dict.fromkeys(["title", "headline", "head", "hl", "ti", "ttl"], "title"),
    **dict.fromkeys(["text", "lp", "leadpara"], "text"),
}
_NEVER_TEXT = {"docno", "title", "tags.docid", "tags.docoldno", "tags.dochdr"}


def is_sgml(file: TextFile) -> bool:
    """Whether a `<DOC>` comes first, or after nothing but other tags."""
    before, *rest = _DOC.split("".join(first_lines(file)), maxsplit=1)
    return bool(rest) and not _TAG.sub("", before).strip()


def sgml_rows(file: TextFile) -> Rows:
    parts: list[str] = []  # of the open document, from its `<DOC>` on
    where, size = "", 0
    for line in file:
        for number, part in enumerate(_DOC.split(line)):
            is_tag = number % 2
            if is_tag and not part.startswith("</"):
                if parts:
                    yield Problem(where, "this <DOC> is not closed")
                parts, where, size = [part], file.where(), 0
            elif parts and is_tag:
                yield Row(where, _cells(parts[0], "".join(parts[1:])))
                parts = []
            elif parts:
                parts.append(part)
                size += len(part) + 64  # what holding a line costs
                check_size(size, where)
            elif _TAG.sub("", part).strip(" \t\n\x1a"):
                raise InputError(f"{file.where()}: text stands outside any <DOC>; is one missing?")
    if parts:
        yield Problem(where, "this <DOC> is not closed")


def without_entities(text: str) -> str:
    """On one line. Only whole entities count, so that `R&D` and `a&copy` stay."""
    return " ".join(re.sub(r"&#?\w{1,32};", lambda entity: html.unescape(entity[0]), text).split())


def _cells(opening: str, content: str) -> dict[str, str]:
    """With no `<TEXT>`, as in a web page, all but the header is the text."""
    pieces = list(_pieces(content))
    has_text = re.search(r"(?i)<text[\s>]", content)
    columns: dict[str, list[str]] = defaultdict(list, docno=[], title=[], text=[])
    for column, text in pieces:
        columns[column if has_text or column in _NEVER_TEXT else "text"].append(text)
    if not columns["docno"]:
        columns["docno"] = _ID_ATTRIBUTE.findall(opening)
    return {name: without_entities(" ".join(texts)) for name, texts in columns.items()}


def _pieces(content: str) -> Iterator[tuple[str, str]]:
    """Each run of text, under the known element around it or else the outermost one."""
    closed = {tag[2].lower() for tag in _TAG.finditer(content) if tag[1]}
    known = outermost = ""
    at = 0
    for tag in _TAG.finditer(content + "<!>"):
        if (text := content[at : tag.start()]).strip():
            yield _COLUMNS.get(known) or (f"tags.{outermost}" if outermost else "text"), text
        at, name = tag.end(), (tag[2] or "").lower()
        if tag[1]:
            known, outermost = ("" if name == each else each for each in (known, outermost))
        elif name in closed:
            # A web page's <head> holds its scripts; only a newswire's, at the top, is a title.
            if name == "title" or (name in _COLUMNS and outermost != "html"):
                known = known or name
            outermost = outermost or name
