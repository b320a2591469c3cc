"""The docs' examples run, and their links lead somewhere."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from reranker.cluster.indexing import index_documents
from reranker.inputs.demo import CORPUS, DOCUMENTS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
INDICES = re.compile(r"""(?<=--index )(papers|notes)|(?<=")(papers|loaves)(?=")""")


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


def commands(page):
    lines = [line for block in blocks(page, "console") for line in block.splitlines()]
    return [line[2:] for line in lines if line.startswith("$ reranker") and "--index" in line]


def pages_with(found):
    return pytest.mark.parametrize("page", [*filter(found, PAGES)], ids=lambda page: page.name)


@pytest.fixture
def renamed(client, index_name, tmp_path, monkeypatch):
    """Gives the examples' indices names of their own, and a folder with their files."""
    index_documents(client, f"{index_name}-papers", DOCUMENTS)
    monkeypatch.chdir(tmp_path)
    shutil.copy(CORPUS, "papers.jsonl")
    Path("queries.tsv").write_text("1\tsourdough rye\n2\tsourdough starter\n")
    Path("qrels.txt").write_text("1 0 deli 1\n2 0 flours 1\n")
    return lambda text: INDICES.sub(lambda name: f"{index_name}-{name[0]}", text)


def reranker(arguments, **environment):
    command, environment = [sys.executable, "-m", "reranker", *arguments], os.environ | environment
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pages_with(lambda page: blocks(page, "python") and page.name not in ("engines.md", "pytest.md"))
def test_python_examples_run(page, any_client, engine_url, renamed):
    names = {"es": any_client, "url": engine_url}
    for block in blocks(page, "python"):
        exec(compile(renamed(block), page.name, "exec"), names)


def test_the_temporary_engine_example_runs(capsys):
    (block,) = blocks(ROOT / "docs/engines.md", "python")
    exec(block, {})
    assert capsys.readouterr().out.endswith(" green\n")


def test_the_plugin_example_passes(engine_url, tmp_path):
    (tmp_path / "test_example.py").write_text(blocks(ROOT / "docs/pytest.md", "python")[0])
    command = [sys.executable, "-m", "pytest", "--reranker-engine", engine_url]
    assert "2 passed" in subprocess.check_output(command, cwd=tmp_path, text=True)


@pages_with(lambda page: commands(page) and page.name != "walkthrough.md")  # it has its own test
def test_command_examples_run(page, engine_url, renamed):
    lines = [line[2:] for block in blocks(page, "console") for line in block.splitlines()]
    for line in lines:
        if line in commands(page) or line.startswith("reranker report"):
            assert reranker(shlex.split(renamed(line), comments=True)[1:], RERANKER_URL=engine_url)


def test_the_readme_shows_the_demos_real_output(engine_url):
    printed = reranker(["demo", "--url", engine_url], COLUMNS="92")
    lines = {line.rstrip() for line in printed.splitlines()}
    shown = blocks(ROOT / "README.md", "text")[0].splitlines()
    assert len(shown) > 8
    assert [line for line in shown if line not in lines] == []


@pages_with(bool)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
