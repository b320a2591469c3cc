"""The remarks of a report."""

from msgspec.structs import replace

from reranker.comparison.analysis.analyse import analyse
from reranker.comparison.evidence import FieldStatistics
from tests.support.made_evidence import made_evidence


def flag_notes(policies, type_="boolean"):
    """`yes` stands for a flag that most documents have."""
    evidence = made_evidence("oak yes | elm yes | fir yes | ash", "oak yes", policies=policies)
    (query,) = evidence.queries
    terms = [query.terms[0], replace(query.terms[1], field="in_stock")]
    fields = {
        "title": FieldStatistics(4, 1.0),
        "text": FieldStatistics(4, 1.0, type="search_as_you_type"),
        "in_stock": FieldStatistics(4, 1.0, type=type_),
    }
    evidence = replace(evidence, queries=[replace(query, terms=terms)], fields=fields)
    return [note.text for note in analyse(evidence).notes if note.code == "non-text-field"]


def test_a_reweighted_flag_is_pointed_out_with_the_setting_that_spares_it():
    assert flag_notes(["lucene", "clipped"]) == [
        "The clause on the boolean field `in_stock` is reweighted by `clipped`. To keep its "
        'weight, limit the policy to the text: `clipped(fields="title text")`.'
    ]


def test_text_and_a_flag_that_keeps_its_weight_need_no_note():
    assert flag_notes(["lucene"]) == flag_notes(["clipped"], "text") == []
