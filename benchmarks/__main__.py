"""Runs the benchmarks and prints their tables."""

import argparse
import compileall
import os
import platform
import tempfile
from contextlib import ExitStack
from pathlib import Path

import reranker
from benchmarks import commands, kinds, peers, searching
from benchmarks.corpora import Corpus
from reranker.cluster.indexing import delete_index
from reranker.launch.temporary import temporary_engine

SECTIONS = (
    *("start-up", "rerank", "search", "kinds", "interfaces", "compare", "presets"),
    *("sweep", "templates", "reports", "commands"),
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; default: all")
    parser.add_argument("--url", help="an engine to write to; default: a temporary OpenSearch 3.5")
    parser.add_argument(
        "--large", action="store_true", help="also ten times gcide, on three shards"
    )
    parser.add_argument("--keep", action="store_true", help="keep the indices, and reuse kept ones")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"there is no section {unknown.pop()}")
    compileall.compile_dir(Path(reranker.__file__).parent, quiet=1)  # as installing it does
    with ExitStack() as stack:
        url = arguments.url or stack.enter_context(temporary_engine("3.5")).url
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        names = ("gcide", "clustrec-covid", "cranfield", "scifact")
        gcide, covid, cranfield, scifact = corpora = [Corpus(name, url, folder) for name in names]
        large = [Corpus("gcide", url, folder, copies=10, shards=3)] if arguments.large else []
        if not arguments.keep:
            stack.callback(_delete, [*corpora, *large])
        version = gcide.client.info()["version"]
        engine = f"{version.get('distribution', 'elasticsearch')} {version['number']}"
        print(f"{engine}, Python {platform.python_version()}, {os.cpu_count()} cores")
        sections = {
            "start-up": commands.start_up,
            "rerank": lambda: searching.reranking([gcide, covid]),
            "search": lambda: searching.searching([gcide, cranfield, scifact, *large]),
            "kinds": lambda: kinds.kinds([gcide, cranfield, scifact, *large]),
            "interfaces": lambda: searching.interfaces([gcide, scifact, *large]),
            "compare": lambda: peers.comparing(gcide),
            "presets": lambda: peers.presets(gcide),
            "sweep": lambda: peers.sweeping([cranfield, scifact, gcide]),
            "templates": lambda: peers.sweeping_templates([cranfield, covid]),
            "reports": lambda: commands.reports([cranfield, gcide]),
            "commands": lambda: commands.commands([covid, gcide, *large]),
        }
        for name in arguments.sections or SECTIONS:
            sections[name]()


def _delete(corpora: list[Corpus]) -> None:
    for corpus in corpora:
        if "index" in vars(corpus):
            delete_index(corpus.client, corpus.index)


main()
