"""The live page in headless Chromium."""

import json
import re
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from reranker import Reranker
from tests.serve.conftest import ENGINE, MATCH, RAW, by_hand, fill, ids, raw_idf
from tests.support.browser import PHONE, scrolls_sideways
from tests.support.made_evidence import HOSTILE
from tests.support.processes import eventually
from tests.support.serving import running, send


@pytest.fixture
def show(visit, server, trees):
    def open_page(options=None, **state):
        address = urlencode({"index": trees, "query": "oak elm"} | state)
        return visit(f"{server.url}/_reranker/#{address}", **(options or {}))

    return open_page


def listed(page, side=-1):
    return page.locator(".list").nth(side).locator(".id")


def test_the_engines_top_stands_beside_the_policys(visit, server, trees):
    page = visit(f"{server.url}/_reranker/")
    expect(page.locator(f"#indices option[value='{trees}']")).to_be_attached()
    page.get_by_label("Index").fill(trees)
    page.get_by_label("Query:").fill("oak elm")
    expect(listed(page)).to_have_text(RAW)
    expect(listed(page, 0)).to_have_text(ENGINE)
    expect(page.locator("text.name")).to_have_text(["oak", "elm"])
    last = page.locator(".list").last.locator("[data-id=c]")
    expect(last.locator("summary")).to_contain_text("oak -100%")
    expect(last.locator(".why")).to_contain_text("held up only by oak (3 times)")

    filtered = {"query": {"bool": {"must": MATCH, "must_not": {"ids": {"values": ["b"]}}}}}
    page.get_by_label("Query:").fill(json.dumps(filtered, indent=2))
    expect(listed(page)).to_have_text([id for id in RAW if id != "b"])


def test_sliders_work_by_keyboard_and_the_address_holds_them(show):
    page = show(policy="floor")
    expect(page.get_by_label("parameter").last).to_have_value("0.01")
    page.get_by_label("Policy", exact=True).focus()
    for key in ["Tab", "Tab", "End", "Tab", "End", "Tab", "Home", "ArrowRight"]:
        page.keyboard.press(key)
    expected = by_hand(lambda n: max(raw_idf(n), 2), k1=3, b=0.05)
    assert expected != by_hand(lambda n: max(raw_idf(n), 0.01))
    for _ in range(2):
        expect(page.locator(".list h3").last).to_have_text("floor(2.0, k1=3.0, b=0.05)")
        expect(listed(page)).to_have_text(expected)
        expect(page).to_have_url(re.compile("parameter=2&k1=3&b=0.05"))
        page.reload()
    page.get_by_role("button", name="Reset").press("Enter")
    expect(page.locator(".list h3").last).to_have_text("floor")


def test_the_parameter_is_each_policys_own(show):
    page = show(policy="bm25l")
    slider = page.get_by_role("slider", name="parameter")
    expect(slider).to_have_value("0.5")
    slider.fill("0.8")
    expect(page.locator(".list h3").last).to_have_text("bm25l(delta=0.8)")
    for name in page.locator("#policy option").all_text_contents():
        page.get_by_label("Policy", exact=True).select_option(name)
        expect(page.locator(".list h3").last).to_have_text(name)
        tunable = name in ("epsilon", "floor", "rank_bm25", "bm25l", "bm25+")
        expect(slider).to_be_visible(visible=tunable)


def test_a_late_reply_does_not_replace_a_newer_one(show):
    page, held = show(), []
    expect(listed(page)).to_have_text(RAW)
    page.route("**/compare", lambda route: held.append(route), times=1)
    page.get_by_label("Policy", exact=True).select_option("classic")
    eventually(lambda: page.title() and held)
    page.get_by_label("Policy", exact=True).select_option("atire")
    expect(page.locator(".list h3").last).to_have_text("atire")
    with page.expect_event("requestfinished"):
        held[0].continue_()
    page.evaluate("new Promise(done => setTimeout(done, 200))")
    assert page.locator(".list h3").last.text_content() == "atire"


def test_one_click_gives_code_that_ranks_as_the_screen_does(show, client, engine_url):
    page = show({"permissions": ["clipboard-read", "clipboard-write"]}, policy="classic", size=4)
    expect(listed(page)).to_have_count(4)
    shown = listed(page).all_text_contents()

    def copied(button, start):
        page.get_by_role("button", name=button).click()
        expect(page.locator("#code pre")).to_contain_text(start)
        expect(page.locator("#copied")).to_contain_text("Copied")
        return page.evaluate("navigator.clipboard.readText()")

    ranking = eval(copied("Python", "Reranker("), {"Reranker": Reranker, "es": client})
    assert ([hit.id for hit in ranking], str(ranking.policy)) == (shown, "classic")
    target, body = re.search(r"POST (\S+)\n(\{.*\n\})", copied("Query", "POST"), re.S).groups()
    assert ids(send(engine_url, target, body).json()) == shown
    assert '"scripted"' in copied("Similarity", "scripted")


def test_a_mistake_is_said_and_the_old_lists_go(show, trees):
    page = show()
    expect(listed(page)).to_have_text(RAW)
    page.get_by_label("Query:").fill('{"match": ')
    expect(page.get_by_role("alert")).to_contain_text("JSON")
    expect(page.locator(".hit")).to_have_count(0)
    page.get_by_label("Query:").fill("sequoia")
    expect(page.locator("#tally")).to_have_text("No document matches.")
    expect(page.get_by_role("alert")).to_be_hidden()
    expect(show(index=f"{trees}-none").get_by_role("alert")).to_contain_text("There is no index")
    expect(show(k1="high").get_by_role("alert")).to_contain_text("k1")


def test_chinese_long_ids_and_markup_on_a_phone(show, client, index_name):
    texts = {f"{'0123456789abcdef' * 12}-{at}": "或NASUWT等超级碗" * (at + 9) for at in range(6)}
    fill(client, index_name, texts | {HOSTILE[0]: f"碗 {HOSTILE[3]}"})
    options = {"viewport": PHONE, "bypass_csp": True}
    page = show(options, index=index_name, query=f"nasuwt 碗 {HOSTILE[0]}")
    expect(listed(page)).to_have_count(7)
    expect(page.locator(".hit mark", has_text="NASUWT").first).to_have_text("NASUWT")
    expect(listed(page).first).to_be_in_viewport()
    listed(page).last.scroll_into_view_if_needed()
    expect(page.get_by_role("slider", name="k1")).to_be_in_viewport()
    page.get_by_role("button", name="Python").click()
    expect(page.locator("#code")).to_contain_text(HOSTILE[0])
    assert not scrolls_sideways(page)
    assert page.locator("img, [onload], [onerror]").count() == 0


def test_the_demo_opens_on_its_corpus_and_cleans_up(visit, client, engine_url):
    with running("demo", "--serve", "--url", engine_url) as demo:
        page = visit(f"{demo.url}/_reranker/")
        expect(listed(page).first).to_have_text("deli")
        index = page.get_by_label("Index").input_value()
        assert client.indices.exists(index=index)
    assert demo.process.returncode == 0
    assert not client.indices.exists(index=index)
