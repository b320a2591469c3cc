"""Headless Chromium, for the pages."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

PHONE = {"width": 390, "height": 844}

expect.set_options(timeout=30_000)  # only so that a failure does not hang


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """Opens an address. The test fails if the page throws, or asks for anything outside it."""
    problems, pages = [], []

    def open_page(url, **options):
        page, home = browser.new_page(**options), url.partition("#")[0]
        pages.append(page)
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda said: "status of" in said.text or problems.append(said.text))
        page.on("request", lambda asked: asked.url.startswith(home) or problems.append(asked.url))
        page.goto(url)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert problems == []


def boxes(locator):
    """Each element's left, top, right and bottom on the screen."""
    sides = "e => ['left', 'top', 'right', 'bottom'].map(side => e.getBoundingClientRect()[side])"
    return locator.evaluate_all(f"all => all.map({sides})")


def scrolls_sideways(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")
