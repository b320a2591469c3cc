"""The sweep's page in headless Chromium."""

import re
from itertools import product

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from reranker.comparison.findings import Difference
from reranker.reports import heat_map
from reranker.sweep.tuning import Cell, Sweep
from tests.support.browser import PHONE, scrolls_sideways

BS = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.75, 0.8, 0.9, 1.0]


@pytest.fixture
def address(tmp_path):
    """Values that rise evenly, so that every shade is used and the last cell wins."""
    cells = [
        Cell(policy, k1, b, f"{policy}(k1={k1}, b={b})", at / 100, 0.5, {"title": 2})
        for at, (policy, k1, b) in enumerate(product(["raw", "lucene"], [0.6, 0.9, 1.2], BS))
    ]
    engine = Cell("lucene", 1.2, 0.75, "lucene", 0.62, 0.5, {"title": 2})
    difference = Difference(0.0, 0, 0, None, None, False)
    worse = [replace(cell, tuning=0.1, params={"title": 1}) for cell in cells]
    sweep = Sweep(
        *("made", "nDCG@10", ["1"], ["2"], engine, engine, worse + cells, cells[-1], difference),
        *(None, "Keep what you have.", None, None, None, []),
    )
    heat_map.save(sweep, tmp_path / "sweep.html")
    return (tmp_path / "sweep.html").as_uri()


def luminance(colour):
    """As WCAG 2 defines it."""
    channels = [int(value) / 255 for value in re.findall(r"\d+", colour)]
    r, g, b = (c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels)
    return 0.2126 * r + 0.7152 * g + 0.0722 * b


def contrast(*colours):
    darker, lighter = sorted(map(luminance, colours))
    return (lighter + 0.05) / (darker + 0.05)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_better_cells_stand_out_more_and_all_can_be_read(visit, address, scheme):
    page = visit(address, color_scheme=scheme)
    colours = "all => all.map(td => getComputedStyle(td)).map(s => [s.backgroundColor, s.color])"
    cells = page.locator("td.heat").evaluate_all(colours)
    assert min(contrast(*cell) for cell in cells) >= 4.5
    paper = page.evaluate("getComputedStyle(document.body).backgroundColor")
    prominence = [contrast(background, paper) for background, _ in cells]
    assert prominence == sorted(prominence)
    assert prominence[-1] > 4


def test_the_key_and_the_baselines_cell(visit, address):
    page = visit(address)
    expect(page.locator("#key")).to_contain_text(re.compile(r"0.1600 or less\s+0.6500"))
    expect(page.locator("td.baseline")).to_have_attribute("title", "lucene(k1=1.2, b=0.75)")


def test_it_draws_the_winners_params_and_lists_the_others(visit, address):
    page = visit(address)
    expect(page.locator("td.heat")).to_have_count(2 * 3 * len(BS))
    expect(page.locator("#params td:last-child")).to_have_text(["0.6500", "0.1000"])


def test_a_phone_shows_the_winner(visit, address):
    page = visit(address, viewport=PHONE)
    expect(page.locator("td.winner")).to_be_in_viewport(ratio=1)
    assert not scrolls_sideways(page)
