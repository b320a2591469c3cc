"""A made-up corpus of baking notes, small enough to read, on which the policies disagree.

Nearly every note says `sourdough`, so the term is saturated. The notes were written by a language
model for this demo and are not baking advice.
"""

from pathlib import Path

from reranker.inputs.corpus import read_corpus
from reranker.inputs.documents import Document

CORPUS = Path(__file__).with_name("data") / "sourdough.jsonl"
DOCUMENTS = tuple(item for item in read_corpus(CORPUS) if isinstance(item, Document))
QUERIES = {
    "rye": "sourdough rye",
    "starter": "sourdough starter",
    "oven": "sourdough oven",
}
