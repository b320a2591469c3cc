"""The HTML report in headless Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.made_evidence import HOSTILE, hostile_report, made_report, random_texts

TEXTS = {"a": "elm oak oak oak", "b": "elm fir bay", "c": "oak oak oak", "d": "oak yew", "e": "oak"}
QUERIES = {"still": "fir", "moved": "oak elm", "empty": "nothing"}


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report. The test fails if the page logs an error or asks for another file."""
    problems, pages = [], []

    def open_report(report, **options):
        (path,) = report.save(tmp_path / "report.html")
        page = browser.new_page(offline=True, **options)
        pages.append(page)
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: problems.append(message.text))
        page.on("request", lambda r: r.url == path.as_uri() or problems.append(r.url))
        page.goto(path.as_uri())
        return page

    yield open_report
    for page in pages:
        page.close()
    assert problems == []


def test_the_first_screen_says_whether_where_and_why(show):
    page = show(made_report(TEXTS, QUERIES))
    expect(page.locator(".lead")).to_contain_text("raw changes the top 10 of 1 of 3 queries")
    card = page.locator(".policy").first
    expect(card.get_by_role("link", name="oak elm")).to_be_in_viewport()
    expect(card.locator(".term")).to_have_text("oak")


def test_the_worst_query_opens_with_figures_marks_shares_and_causes(show):
    page = show(made_report(TEXTS, QUERIES, named=["c"]))
    expect(page.locator("#detail h2")).to_contain_text("oak elm")
    expect(page.locator("polyline.curve")).to_have_count(4)
    expect(page.locator("text.name")).to_have_text(["oak", "elm"])
    expect(page.locator(".track")).to_have_count(5)
    last = page.locator(".list").last.locator(".hit").last
    expect(last.locator(".title mark.saturated")).to_have_text(["oak"] * 3)
    expect(last.locator("summary")).to_contain_text("oak -100%")
    expect(last.locator(".why")).to_contain_text("3 → 5: lacks elm; held up only by oak (3 times)")
    expect(page.get_by_role("table", name="named documents")).to_contain_text("raw5")


def test_the_table_sorts_filters_and_pages(show):
    texts, queries = random_texts(0)
    many = {str(at): list(queries.values())[at % 4] for at in range(24)} | {"24": "rare"}
    page = show(made_report(texts, many, {"3": {"d1": 1}}))
    ids = page.locator("#queries tbody bdi")
    page.get_by_role("button", name="query", exact=True).click()
    expect(ids).to_have_text([str(at) for at in range(10)])
    page.get_by_role("button", name="Next").click()
    expect(ids.first).to_have_text("10")
    page.get_by_role("button", name="query").click()
    expect(ids.first).to_have_text("24")
    page.get_by_label("Measure").select_option("ndcg")
    page.get_by_role("button", name="raw").click()
    expect(ids.first).to_have_text("3")
    page.get_by_label("Filter").fill("RARE")
    expect(ids).to_have_text(["24"])
    page.get_by_label("Changed only").check()
    expect(page.get_by_role("status")).to_have_text("No query matches the filter.")


def test_long_lists_are_drawn_in_full_on_request(show):
    page = show(made_report({f"d{at}": "oak" + " a" * at for at in range(60)}, "oak", size=60))
    expect(page.locator(".hit")).to_have_count(100)
    page.get_by_role("button", name="Show all 60 ranks").click()
    expect(page.locator(".hit")).to_have_count(120)


def test_it_works_by_keyboard(show):
    page = show(made_report(TEXTS, QUERIES))
    page.get_by_label("Filter").focus()
    page.keyboard.type("still")
    for _ in range(8):  # two controls, five headers and the query
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#detail h2")).to_be_focused()
    expect(page.locator("#detail h2")).to_contain_text("fir")
    page.keyboard.press("Tab")
    page.keyboard.press("ArrowRight")
    expect(page.locator(".list h3")).to_have_text(["engine", "clipped"])
    page.reload()
    expect(page.locator(".list h3")).to_have_text(["engine", "clipped"])


def test_markup_in_titles_ids_and_queries_stays_text(show):
    # With the page's own policy switched off, so that escaping alone is tested.
    page = show(hostile_report(), bypass_csp=True)
    for position, link in enumerate(page.locator("#queries tbody a").all()):
        link.click()
        expect(link).to_have_attribute("aria-current", "true")
        expect(page.locator(".track")).to_have_count(4)
        assert page.locator("img, [onload], [onerror]").count() == 0, position
    assert page.evaluate("window.hacked") is None
    expect(page.locator("h1")).to_contain_text(HOSTILE[0])
    expect(page.locator(".hit .title", has_text=HOSTILE[3])).to_have_count(2)


@pytest.mark.parametrize(("scheme", "ink"), [("light", "27, 31, 36"), ("dark", "230, 233, 237")])
def test_a_narrow_screen_does_not_scroll_sideways(show, scheme, ink):
    page = show(hostile_report(), viewport={"width": 360, "height": 700}, color_scheme=scheme)
    expect(page.locator(".track")).to_have_count(4)
    expect(page.locator("body")).to_have_css("color", f"rgb({ink})")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_reports_with_nothing_in_them(show):
    expect(show(made_report(TEXTS, {})).locator(".lead")).to_have_text("No query was compared.")
    expect(show(made_report(TEXTS, "nothing")).locator("#detail")).to_contain_text("No document")
