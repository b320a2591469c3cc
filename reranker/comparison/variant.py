"""A column of a comparison that is more than a policy."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias

from reranker.errors import InputError
from reranker.inputs.files import StrPath
from reranker.inputs.template import Template
from reranker.scoring.policy import PolicyLike

TemplateLike: TypeAlias = Template | Mapping[str, Any] | StrPath
Tokenizer: TypeAlias = Callable[[str], Iterable[str]]
RunLike: TypeAlias = StrPath | Mapping[str, Sequence[str] | Mapping[str, float]]


@dataclass(frozen=True)
class Variant:
    """Another way to answer the queries. What it leaves out is as in the base.

    `template` is a `Template`, a clause with `{{query}}` in it, or a file. `tokens` is a library's
    tokenizer, by name or as a function, with which the field's text is scored in memory. `run`
    stands alone: a TREC run, `report.json:column`, or each query's documents in a mapping.
    """

    name: str
    _: KW_ONLY
    index: str | None = None
    field: str | None = None
    template: TemplateLike | None = None
    policy: PolicyLike | None = None
    tokens: str | Tokenizer | None = None
    run: RunLike | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise InputError(f"A variant needs a name, not {self.name!r}.")
        given = [key for key, value in vars(self).items() if key != "name" and value is not None]
        if not given:
            raise InputError(
                f"The variant {self.name!r} changes nothing. Give it an index, a field, a "
                "template, a policy, tokens or a run."
            )
        for pair in [
            *(("run", key) for key in given[:-1]),
            ("field", "template"),
            ("template", "tokens"),
        ]:
            if {*pair} <= {*given}:
                raise InputError(
                    f"The variant {self.name!r} cannot have both {' and '.join(pair)}."
                )
        for key in ("index", "field"):
            if not isinstance(value := getattr(self, key), str | None):
                raise InputError(f"A variant's {key} is a name, not {value!r}.")

    def __str__(self) -> str:
        return self.name


def as_template(template: TemplateLike) -> Template:
    if isinstance(template, Template):
        return template
    if isinstance(template, Mapping):
        return Template(template)
    if isinstance(template, str | os.PathLike):
        return Template.load(template)
    raise InputError(
        f"A template is a clause with {{{{query}}}} in it, or a file, not {template!r}."
    )
