"""The corpora, their indices, and seeded queries for them."""

import gzip
import json
import random
import re
import string
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from opensearchpy import OpenSearch

from benchmarks.timing import RERANKER, TimedTransport, process
from reranker.inputs.judgements import read_judgements
from reranker.inputs.queries import read_queries

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
GCIDE = Path("/usr/share/dictd/gcide")  # Debian's dict-gcide
_DIGITS = string.ascii_uppercase + string.ascii_lowercase + string.digits + "+/"


def tokens(text: str) -> list[str]:
    """What the `alnum` analyzer gives."""
    return re.findall("[a-z0-9]+", text.lower())


@dataclass
class Corpus:
    name: str
    url: str
    folder: Path
    copies: int = 1
    shards: int = 1
    indexing: tuple[float, float] | None = field(default=None, init=False)

    @property
    def label(self) -> str:
        return self.name + f" x{self.copies}" * (self.copies > 1)

    @cached_property
    def client(self) -> OpenSearch:
        """As a user makes it, with no tuning."""
        return OpenSearch(self.url, timeout=600, transport_class=TimedTransport)

    @cached_property
    def index(self) -> str:
        name = f"reranker-benchmark-{self.name}-{self.copies}"
        if not self.client.indices.exists(index=name):
            options = ["--url", self.url, "--analyzer", "alnum", "--shards", self.shards]
            self.indexing = process(RERANKER, "index", self.file(), "--index", name, *options)
        return name

    def add_synonyms(self, texts: list[str]) -> None:
        """The analyzers `synonyms-1` and `-2` give a word of each text a synonym of that length."""
        rng = random.Random(9)
        words = sorted({rng.choice(tokens(text)) for text in texts} - set(self._saturated))
        analysis: dict = {"filter": {}, "analyzer": {}}
        for length in 1, 2:
            others = (tokens(rng.choice(self.texts)) or [word] for word in words)
            phrases = (" ".join(other[rng.randrange(len(other)) :][:length]) for other in others)
            rules = [f"{word}, {phrase}" for word, phrase in zip(words, phrases, strict=True)]
            name = f"synonyms-{length}"
            analysis["filter"][name] = {"type": "synonym_graph", "synonyms": rules}
            analysis["analyzer"][name] = {"tokenizer": "whitespace", "filter": [name]}
        self.client.indices.close(index=self.index)
        self.client.indices.put_settings(index=self.index, body={"analysis": analysis})
        self.client.indices.open(index=self.index)
        self.client.cluster.health(index=self.index, wait_for_status="green")

    def file(self) -> Path:
        if self.name != "gcide":
            return DATA / self.name / "corpus.jsonl.gz"
        path = self.folder / f"gcide-{self.copies}.jsonl"
        with path.open("w", encoding="utf-8") as lines:
            for copy in range(self.copies):
                # Each copy has its own length, or every hit would tie with nine others.
                for number, text in enumerate(self.texts):
                    title, _, rest = text.partition("\n")
                    row = {"_id": f"{copy}-{number}", "title": title}
                    row["text"] = rest + f" copy{copy}" * copy
                    lines.write(json.dumps(row) + "\n")
        return path

    @cached_property
    def texts(self) -> list[str]:
        if self.name == "gcide":
            return list(_gcide())
        with gzip.open(self.file(), "rt", encoding="utf-8") as lines:
            return [f"{row['title']} {row['text']}" for row in map(json.loads, lines)]

    @cached_property
    def _saturated(self) -> list[str]:
        holding = Counter(token for text in self.texts for token in set(tokens(text)))
        return sorted(token for token, n in holding.items() if 2 * n > len(self.texts))

    def generated(self, count: int, seed: int = 1) -> list[str]:
        """One saturated term, and one to three others that share a document. All distinct."""
        rng, queries = random.Random(seed), {}
        while len(queries) < count:
            words = sorted(set(tokens(rng.choice(self.texts))) - set(self._saturated))
            if len(words) >= 3:
                chosen = [rng.choice(self._saturated), *rng.sample(words, rng.randint(1, 3))]
                queries[" ".join(chosen)] = None
        return list(queries)

    def own_queries(self) -> dict[str, str]:
        return read_queries(DATA / self.name / "queries.jsonl")

    def judgements(self) -> dict[str, dict[str, int]]:
        return read_judgements(DATA / self.name / "qrels.tsv")


def _gcide() -> Iterator[str]:
    def number(digits: str) -> int:
        return sum(_DIGITS.index(digit) << 6 * at for at, digit in enumerate(reversed(digits)))

    if not GCIDE.with_suffix(".index").exists():
        raise SystemExit("Install Debian's dict-gcide to run this benchmark.")
    entries = gzip.decompress(GCIDE.with_suffix(".dict.dz").read_bytes())
    rows = (
        line.split("\t") for line in GCIDE.with_suffix(".index").read_text("latin-1").splitlines()
    )
    spans = {
        (number(start), number(size)) for word, start, size in rows if not word.startswith("00-")
    }
    for start, size in sorted(spans):
        yield entries[start : start + size].decode("latin-1")
