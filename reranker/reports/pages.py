"""Single-file HTML pages, from the templates, styles and scripts in `page/`."""

import base64
import hashlib
import json
from collections.abc import Sequence
from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from reranker.reports import text
from reranker.reports.tables import ratio

# The scripts that draw one query, for any page.
COMPONENTS = ("dom.js", "idf_figure.js", "rank_figure.js", "hits.js", "detail.js")


def render_page(template: str, title: str, scripts: Sequence[str] = (), **values: object) -> str:
    """Fill a template that extends `base.html`. The page loads nothing and runs only `scripts`."""
    folder = files(__package__) / "page"
    script = "\n".join((folder / name).read_text(encoding="utf-8") for name in scripts)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    page = _environment().get_template(template)
    return page.render(
        title=title, script=Markup(script), script_source=Markup(f"'sha256-{digest}'"), **values
    )


def embedded(data: object) -> Markup:
    """JSON for a script element, which no text in it can end."""
    return Markup(json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("reranker.reports", "page"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_printable,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    helpers = (text.count, text.percent, text.printable, text.shorten, text.significant, ratio)
    environment.filters |= {helper.__name__: helper for helper in helpers}
    environment.filters["sentence"] = _sentence
    return environment


def _printable(value: object) -> object:
    return text.printable(value) if type(value) is str else value


def _sentence(sentence: str) -> Markup:
    return Markup().join(
        Markup("<code>{}</code>").format(part) if quoted else escape(part)
        for part, quoted in text.sentence_parts(sentence)
    )
