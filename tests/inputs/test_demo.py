import math
import re

import pytest
from rank_bm25 import BM25Okapi

from reranker.inputs.demo import DOCUMENTS, QUERIES

TOKENS = [re.findall(r"\w+", f"{d.title} {d.text}".lower()) for d in DOCUMENTS]


def test_sourdough_is_saturated_and_a_few_notes_lack_it():
    assert len(DOCUMENTS) == 40
    assert sum("sourdough" in tokens for tokens in TOKENS) == 34


@pytest.mark.parametrize("query", QUERIES.values())
def test_each_policy_has_its_own_top_five(query):
    library, terms = BM25Okapi(TOKENS, k1=1.2), query.split()
    counts = {term: sum(term in tokens for tokens in TOKENS) for term in terms}
    odds = {term: (40 - n + 0.5) / (n + 0.5) for term, n in counts.items()}
    matches = [i for i, tokens in enumerate(TOKENS) if set(terms) & set(tokens)]

    def top_five(idf=None):
        library.idf |= {term: idf(odds[term]) for term in terms if idf}
        scores = library.get_scores(terms)
        return tuple(sorted(matches, key=lambda i: -scores[i])[:5])

    epsilon = top_five()
    others = [math.log1p, math.log, lambda odds: max(math.log(odds), 0)]
    assert len({epsilon, *map(top_five, others)}) == 4
