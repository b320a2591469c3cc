"""Every format, with text that would like to be something else, and saving."""

import csv
import io
import json
import os
import re
from pathlib import Path

import ir_measures
import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace
from rich.cells import cell_len
from rich.console import Console

from reranker.comparison.analysis.analyse import analyse
from reranker.comparison.evidence import Place
from reranker.errors import InputError
from reranker.reports.report import FORMATS, Report
from reranker.reports.text import percent, printable, rank_text, significant
from tests.support.made_evidence import hostile_report, made_evidence, made_report, random_texts

VERSION_1 = Path(__file__).with_name("report-version-1.json")


@pytest.fixture
def report():
    return made_report(*random_texts(0), {"q0": {"d1": 1}, "q1": {"d2": 2}}, named=["d3"])


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (1.375e-06, "1.375e-06"),
        (0, "0"),
        (-0.1437, "-0.1437"),
        (1234.4, "1234"),
        (123456, "123,456"),
    ],
)
def test_scores_keep_their_significant_digits(value, text):
    assert significant(value) == text


def test_shares_and_ranks():
    assert list(map(percent, (0, 0.00004, 0.772, 0.999, 1))) == [
        "0%",
        "0.004%",
        "77%",
        ">99%",
        "100%",
    ]
    places = [Place(1.0, 3), Place(0.0, 10, (10, 1768)), Place(0.5), Place(None)]
    assert [rank_text(place, 10) for place in places] == ["3", "10\N{EN DASH}1,768", ">10", "none"]


def test_printable_keeps_every_script():
    assert printable("Grüße 東京 שלום\r\n👩\u200d🔬") == "Grüße 東京 שלום 👩\u200d🔬"


@pytest.mark.parametrize("format", FORMATS)
def test_no_format_carries_a_control_character(format):
    assert not re.search(
        "[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e\u2028]", hostile_report().render(format)
    )


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("queries", [{}, {"q": "nothing"}])
def test_every_format_takes_an_empty_comparison(format, queries):
    assert bool(made_report("oak | elm", queries).render(format)) == (format != "trec")


def test_the_terminal_shows_rich_markup_as_typed_and_uses_colour():
    output = io.StringIO()
    hostile_report().print(
        Console(file=output, width=400, force_terminal=True, color_system="standard")
    )
    assert "[red]x[/oops] :smile:" in output.getvalue()
    assert "\x1b[32m" in output.getvalue()
    assert not re.search("\x1b(?!\\[[\\d;]*m)", output.getvalue())


@pytest.mark.parametrize("width", [60, 80, 120])
def test_the_terminal_fits_its_width(report, width):
    for shown in (report, hostile_report()):
        output = io.StringIO()
        shown.print(Console(file=output, width=width))
        assert max(map(cell_len, output.getvalue().splitlines())) <= width


def test_four_lists_stand_side_by_side_at_80_columns(report):
    assert re.search(r"^engine +raw +clipped +epsilon$", str(report), re.MULTILINE)


def test_markdown_holds_no_markup_of_the_users():
    tokens = MarkdownIt("commonmark").enable("table").parse(hostile_report().render("markdown"))
    inline = [child for token in tokens for child in token.children or []]
    assert not {"link_open", "image"} & {token.type for token in inline}
    tags = " ".join(t.content for t in [*tokens, *inline] if t.type.startswith("html"))
    assert set(re.findall(r"</?(\w+)", tags)) == {"details", "summary", "sub"}
    assert not any("@octocat" in token.content for token in inline if token.type == "text")
    assert any("a|b" in token.content for token in inline if token.type == "code_inline")


def test_markdown_fits_a_github_comment():
    texts, queries = random_texts(1)
    titles = dict.fromkeys(texts, "東" * 500)
    many = {f"{id}-{copy}": text for id, text in queries.items() for copy in range(20)}
    text = made_report(texts, many, size=30, titles=titles, named=list(texts)).render("markdown")
    assert 20_000 < len(text.encode()) <= 65_536
    assert text.count("<details>") == text.count("</details>")
    assert "Not shown" in text


def test_csv_has_numbers_and_no_formula():
    rows = list(csv.DictReader(io.StringIO(hostile_report().render("csv"))))
    numbers = {"score", "tau"}
    cells = [cell for row in rows for name, cell in row.items() if name not in numbers]
    assert not [cell for cell in cells if cell.lstrip().startswith(("=", "+", "-", "@"))]
    assert any(cell.startswith("'=1+1") for cell in cells)
    assert min(float(row["score"]) for row in rows if row["score"]) < 0
    assert rows[-1]["error"]


def test_trec_runs_are_one_file_a_column_whatever_the_ids(tmp_path):
    report = hostile_report()
    paths = report.save(tmp_path / "runs.trec")
    assert [path.name for path in paths] == [
        f"runs.{name}.trec" for name in ("engine", "raw", "clipped", "epsilon")
    ]
    run = list(ir_measures.read_trec_run(str(paths[1])))
    assert len(run) == sum(len(query.top["raw"]) for query in report.comparison.evidence.queries)


def test_every_format_can_be_made_from_the_json(report, tmp_path):
    for original in (report, hostile_report()):
        original.save(tmp_path / "report.json")
        loaded = Report.load(tmp_path / "report.json")
        assert loaded.comparison == original.comparison
        assert all(loaded.render(format) == original.render(format) for format in FORMATS)


@pytest.mark.parametrize("format", FORMATS)
def test_a_version_1_file_stays_readable(format):
    assert "rank_bm25" in Report.load(VERSION_1).render(format)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a whole JSON report"),
        (b"<html>\xff", "not a whole JSON report"),
        (b'{"hits": []}', "not a whole JSON report"),
        (b'{"format": "other", "version": 1}', "not a whole JSON report"),
        (b'{"format": "reranker-comparison", "version": 3}', "Upgrade"),
        (b'{"format": "reranker-comparison", "version": 1}', "damaged"),
    ],
)
def test_a_foreign_or_newer_file_is_refused(tmp_path, content, message):
    (tmp_path / "x.json").write_bytes(content)
    with pytest.raises(InputError, match=message):
        Report.load(tmp_path / "x.json")


@pytest.mark.parametrize("part", ["queries", "columns"])
def test_a_file_whose_parts_do_not_fit_is_refused(report, tmp_path, part):
    edited = json.loads(report.render("json"))
    edited["evidence"][part].pop()
    (tmp_path / "x.json").write_text(json.dumps(edited))
    with pytest.raises(InputError, match="damaged"):
        Report.load(tmp_path / "x.json")


@pytest.mark.parametrize("name", ["x.pdf", "x", "missing/x.html", "folder.html", "x\0.html"])
def test_a_bad_path_is_refused_before_any_work(tmp_path, name):
    (tmp_path / "folder.html").mkdir()
    with pytest.raises(InputError):
        Report.check_path(tmp_path / name)


@pytest.mark.parametrize("name", ["x.html", "x.trec"])
@pytest.mark.parametrize("fault", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_earlier_report_whole(report, tmp_path, monkeypatch, name, fault):
    earlier = {path: path.read_bytes() for path in made_report("oak", "oak").save(tmp_path / name)}
    successes = iter(range(len(earlier) - 1))

    def fail_on_the_last_file(_):
        if next(successes, None) is None:
            raise fault

    monkeypatch.setattr(os, "fsync", fail_on_the_last_file)
    with pytest.raises((InputError, KeyboardInterrupt)):
        report.save(tmp_path / name)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == earlier


def test_saving_keeps_a_link_and_the_files_permissions(report, tmp_path):
    target = tmp_path / "private.md"
    target.touch(0o600)
    (tmp_path / "link.md").symlink_to(target)
    report.save(tmp_path / "link.md")
    assert target.read_text(encoding="utf-8") == report.render("markdown")
    assert target.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("format", FORMATS)
def test_half_a_surrogate_pair_in_a_title_can_be_saved(tmp_path, format):
    evidence = made_evidence("oak oak | oak elm", "oak", titles={"d0": "cut \ud83d"})
    text = Report(analyse(replace(evidence, index="\udcff"))).render(format)
    assert text.encode()
