"""A comparison's columns, from its flags and its config file."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from reranker.cli import session
from reranker.errors import InputError

if TYPE_CHECKING:
    from reranker.comparison.variant import Variant
    from reranker.inputs.config import Experiment, VariantSettings
    from reranker.inputs.template import Template
    from reranker.scoring.policy import Policy


def from_flags(
    indices: Sequence[str], templates: Sequence[str], runs: Sequence[str]
) -> "dict[str, VariantSettings]":
    """The first index and the first template are the base. Each other one is a column."""
    from reranker.inputs.config import VariantSettings

    found = [(index, index, VariantSettings(index=index)) for index in indices[1:]]
    for number, source in enumerate(templates[1:], 2):
        inline = source.lstrip().startswith("{")
        short, long = (f"template {number}",) * 2 if inline else (Path(source).stem, source)
        found.append((short, long, VariantSettings(template=session.template_from(source))))
    found += [(Path(run).name, run, VariantSettings(run=Path(run))) for run in runs]
    shorts = [short for short, _, _ in found]
    return {short if shorts.count(short) == 1 else long: made for short, long, made in found}


def columns_from(
    settings: "Experiment", tokens: str | None, unmatched: bool | None
) -> "tuple[Template | None, list[Policy | Variant]]":
    """The base's template, and the columns. Beside other columns, no policy is the default."""
    from reranker.comparison.variant import Variant
    from reranker.scoring.policy import as_policy

    columns: list[Policy | Variant] = []
    if settings.policies or tokens or not settings.variants:
        for policy in session.policies_from(settings, ["rank_bm25"] if tokens else None):
            policy = as_policy(policy, unmatched=unmatched)
            columns.append(Variant(str(policy), policy=policy, tokens=tokens) if tokens else policy)
    templates = [settings.template, *(each.template for each in settings.variants.values())]
    for slot in settings.params.keys() - {slot for t in templates if t for slot in t.slots}:
        raise InputError(f"No template has a slot {slot!r} for --param to fill.")

    def bound(template: "Template | None", own: dict[str, float]) -> "Template | None":
        if template is None:
            return None
        shared = {slot: settings.params[slot] for slot in template.slots if slot in settings.params}
        return template.bind(shared | own)

    for name, each in settings.variants.items():
        template = each.template or (settings.template if each.params else None)
        if each.params and not template:
            raise InputError(f"The variant {name!r} has params, but there is no template to fill.")
        columns.append(
            Variant(
                name,
                index=each.index,
                field=each.field,
                template=bound(template, each.params),
                policy=each.policy and as_policy(each.policy),
                tokens=each.tokens,
                run=each.run,
            )
        )
    return bound(settings.template, {}), columns
