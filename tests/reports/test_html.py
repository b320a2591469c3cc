"""The HTML report in headless Chromium."""

from itertools import combinations

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from reranker.comparison.analysis.analyse import analyse
from reranker.comparison.evidence import Hybrid, Leg, Place
from reranker.reports.report import Report
from tests.support.browser import PHONE, boxes, scrolls_sideways
from tests.support.made_evidence import (
    HOSTILE,
    hostile_report,
    made_evidence,
    made_report,
    made_variants,
    random_texts,
)

TEXTS = {"a": "elm oak oak oak", "b": "elm fir bay", "c": "oak oak oak", "d": "oak yew", "e": "oak"}
QUERIES = {"still": "fir", "moved": "oak elm", "empty": "nothing"}


@pytest.fixture
def show(visit, tmp_path):
    def open_report(report, address="", **options):
        (path,) = report.save(tmp_path / "report.html")
        return visit(path.as_uri() + address, offline=True, **options)

    return open_report


def many_queries(count=24):
    texts, queries = random_texts(0)
    many = {str(at): list(queries.values())[at % 4] for at in range(count)} | {str(count): "rare"}
    return made_report(texts, many, {"3": {"d1": 1}})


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
    expect(last.locator(".excerpt mark.saturated")).to_have_text(["oak"] * 3)
    expect(last.locator("summary")).to_contain_text("oak -100%")
    expect(last.locator(".why")).to_contain_text("3 → 5: lacks elm; held up only by oak (3 times)")
    expect(page.get_by_role("table", name="named documents")).to_contain_text("raw5")


def test_the_table_sorts_filters_and_pages(show):
    page = show(many_queries())
    ids = page.locator("#queries .id")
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


def test_the_chosen_policy_holds_throughout(show):
    report = many_queries()
    page = show(report)
    page.locator("#policy").get_by_label("clipped").check()
    page.locator("#queries tbody a").nth(1).click()
    expect(page.locator(".list h3")).to_have_text(["engine", "clipped"])
    page.get_by_role("button", name="epsilon").click()
    page.locator("#queries tbody a").nth(2).click()
    expect(page.locator(".list h3")).to_have_text(["engine", "epsilon"])
    deciding = {}
    for policy in ("raw", "epsilon"):
        page.locator("#policy").get_by_label(policy).check()
        for query in report.comparison.evidence.queries[:4]:
            term = report.diff(query.id, policy).term
            deciding[query.id, policy] = "" if term is None else query.terms[term].text
            page.get_by_label("Filter").fill(query.text)
            row = page.get_by_role("row").filter(has=page.locator(f".id:text-is('{query.id}')"))
            expect(row.locator("td").nth(1)).to_have_text(deciding[query.id, policy])
    assert any(deciding[id, "raw"] != deciding[id, "epsilon"] for id in "0123")


def test_the_first_screen_has_ndcg_and_the_best_policy(show):
    texts = {"a": "elm oak oak oak", "b": "elm fir", "c": "oak", "d": "oak", "e": "oak"}
    queries = {"1": "oak oak elm", "2": "elm oak"}
    report = made_report(texts, queries, {id: {"b": 1} for id in queries}, policies=["raw"])
    page = show(report, viewport={"width": 1280, "height": 800})
    card = page.locator(".policy", has_text="best by nDCG@10")
    expect(card.locator("h2")).to_have_text("raw")
    expect(card.get_by_text("1.0000")).to_be_in_viewport(ratio=1)


def test_a_relevant_document_that_loses_a_tie_is_pointed_out(show):
    evidence = made_evidence("oak a | oak b | fir | ash | yew", "oak", size=1, named=["d1"])
    query = evidence.queries[0]
    query.top["clipped"][:] = [1]  # the two tie, and another shard's came first
    page = show(Report(analyse(evidence, {"q": {"d0": 1}})), "#policy=clipped")
    expect(page.locator("#detail .relevance")).to_contain_text("nDCG@1 1.000 → 0.000")
    lost = page.locator(".hit.lost")
    expect(lost).to_have_attribute("data-id", "d0")
    expect(lost).to_contain_text("Lost a tie, 1 → >1: it is relevant")


def test_a_document_that_left_shows_its_terms_under_the_policy(show):
    page = show(made_report(TEXTS, "oak elm", size=3, named=["c", "d"]), "#policy=raw")
    page.get_by_role("button", name="c", exact=True).click()
    left = page.locator(".hit.left.named")
    expect(left.locator("summary")).to_be_focused()
    expect(left.locator(".badge")).to_have_text("named")
    expect(left.locator("th")).to_have_text(["term", "freq", "engine", "raw"])
    # ln(1.5 / 4.5) * 3 / (3 + 1.2 * (0.25 + 0.75 * 3 / 2.6))
    expect(left.get_by_role("row").nth(1).locator("td").last).to_have_text("-0.7597 -100%")
    page.get_by_role("button", name="d", exact=True).click()
    expect(page.locator(".hit[data-id=d] table")).to_be_in_viewport()


def test_chinese_titles_end_before_the_dots(show):
    titles = dict.fromkeys(TEXTS, "威尔士的教师可以是工会的注册会员" * 4)
    page = show(made_report(TEXTS, "oak elm", titles=titles))
    expect(page.locator(".track text")).to_have_count(5)
    first_dot = min(left for left, *_ in boxes(page.locator(".track circle")))
    assert all(right < first_dot for _, _, right, _ in boxes(page.locator(".track text")))


@pytest.mark.parametrize("width", [390, 1280])
def test_every_term_has_a_label_and_none_covers_another(show, width):
    words = " ".join(f"word{at}" for at in range(14))
    texts = f"{words} | {words} oak | oak | oak | fir"
    page = show(made_report(texts, f"{words} oak"), viewport={"width": width, "height": 800})
    expect(page.locator("text.name")).to_have_count(15)
    for a, b in combinations(boxes(page.locator("text.name")), 2):
        assert min(a[2], b[2]) <= max(a[0], b[0]) or min(a[3], b[3]) - max(a[1], b[1]) < 1


def test_a_phone_hides_nothing_that_matters(show):
    queries = {f"{'0123456789abcdef' * 8}-{at}": "oak elm" for at in range(2)}
    page = show(made_report(TEXTS, queries, {id: {"b": 1} for id in queries}), viewport=PHONE)
    expect(page.locator(".track")).to_have_count(5)
    text = page.locator("#queries .text").first
    assert text.evaluate("text => text.clientWidth >= text.scrollWidth && text.clientWidth > 40")
    assert page.locator(".scroll").evaluate_all(
        "all => all.every(box => box.scrollWidth <= box.clientWidth)"
    )
    expect(page.locator("#queries td.chosen").first).to_be_visible()
    assert not scrolls_sideways(page)


def test_the_address_holds_the_state_by_id(show):
    page = show(many_queries())
    page.get_by_label("Filter").fill("1")
    page.get_by_label("Measure").select_option("tau")
    for _ in range(2):
        page.get_by_role("button", name="query", exact=True).click()
    page.get_by_role("button", name="Next").click()
    page.reload()
    expect(page.locator("#queries .id")).to_have_text(["10", "1"])
    expect(page.get_by_label("Filter")).to_have_value("1")
    expect(page.get_by_label("Measure")).to_have_value("tau")

    report = made_report(TEXTS, {"2": "fir", "0": "yew", "1": "oak elm"})
    expect(show(report, "#query=0").locator("#detail h2")).to_contain_text("yew")
    expect(show(report, "#query=9").locator("#detail")).to_contain_text("No query has the id 9")


def test_the_link_to_the_lowest_rbo_works_every_time(show):
    page = show(many_queries(), "#policy=epsilon")
    for _ in range(2):
        page.locator(".policy", has_text="Lowest RBO").last.locator("dd a").click()
        expect(page.locator("#detail h2")).to_be_in_viewport()
    expect(page.locator(".list h3")).to_have_text(["engine", "raw"])


def test_any_page_can_be_reached_and_the_last_keeps_the_focus(show):
    page = show(many_queries(54))
    page.get_by_role("spinbutton").fill("5")
    page.keyboard.press("Tab")
    expect(page.get_by_role("status")).to_contain_text("41\N{EN DASH}50 of 55")
    for _ in range(2):
        page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("51\N{EN DASH}55 of 55")
    expect(page.get_by_role("button", name="Next")).to_be_focused()


def test_a_report_without_the_engines_marks_marks_what_its_text_spells(show):
    texts = "cancer nasuwt 超级 级碗 | fir"
    report = made_report(texts, texts, titles={"d0": "Cancer cancers 或NASUWT等超级碗"})
    marks = show(report).locator(".list").first.locator("[data-id=d0] .title mark")
    expect(marks).to_have_text(["Cancer", "NASUWT", "超级碗"])


def test_other_indices_and_runs_are_columns_too(show):
    others, runs = {"other": "oak | oak oak oak | fir"}, {"run": {"q": {"d2": 2.0, "x": 1.0}}}
    page = show(made_variants("oak oak | oak fir | fir", others, "oak", runs=runs), "#policy=other")
    expect(page.locator("#summary")).to_contain_text("the index other")
    risen = page.locator(".list").last.locator(".hit.up")
    risen.locator("summary").click()
    expect(risen.locator("tbody tr").first.locator("td")).to_contain_text(
        ["oak", "1 → 3", "100%", "100%"]
    )
    page.locator("#detail").get_by_label("run", exact=True).check()
    expect(page.locator(".list").last.locator("summary")).to_have_text(["no score"] * 2)


def test_a_hybrid_hit_shows_its_rank_in_each_leg(show):
    evidence = made_evidence("oak | fir | ash", "oak", policies=["raw"])
    (query,), columns = evidence.queries, ("engine", "raw")
    document = replace(
        query.documents[0],
        places=dict.fromkeys(columns, Place(0.03, 1)),
        legs={column: [Place(0.5, 1), Place(0.9, 4)] for column in columns},
    )
    top = {column: [("made", "d0")] for column in columns}
    hybrid = Hybrid("RRF", True, [Leg("match", True, top), Leg("knn", False, top)])
    evidence.queries[0] = replace(query, documents=[document], hybrid=hybrid)
    page = show(Report(analyse(evidence)))
    expect(page.locator(".hit summary").last).to_have_text(
        "score 0.03000 · match 1 · knn 4 · oak 100%"
    )
    expect(page.get_by_role("table", name="What survives fusion")).to_be_visible()
