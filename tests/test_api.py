"""The public names, as a type checker and `help` see them."""

import pydoc
import sys

import pytest

import reranker
from tests.support.processes import run


def test_every_public_name_can_be_imported():
    assert {"Ranking", "Audit", "Sweep", "Threshold", "connect", "index_documents"} < {
        *reranker.__all__
    }
    for name in reranker.__all__:
        assert getattr(reranker, name).__name__ == name


@pytest.mark.parametrize("kind", [reranker.Reranker, reranker.AsyncReranker])
def test_help_shows_what_a_method_gives(kind):
    shown = pydoc.plain(pydoc.render_doc(kind.search))
    assert "search(self, /, query" in shown
    assert "-> reranker.scoring.ranking.Ranking\n" in shown
    assert "Generator" not in shown


def test_mypy_knows_the_options_of_search(tmp_path):
    program = tmp_path / "program.py"
    program.write_text(
        "from reranker import Ranking, Reranker\n"
        "papers = Reranker(None, 'papers')\n"
        "fine: Ranking = papers.search('x', window=3, size=2, source=['a'])\n"
        "papers.search('x', windw=3)\n"
    )
    printed = run(sys.executable, "-m", "mypy", program, status=1).stdout
    assert '4: error: Unexpected keyword argument "windw"' in printed
    assert "Found 1 error" in printed
