"""`reranker serve` on dict-gcide: what it adds to a search, under load, and behind the live page.

Run it as `python -m benchmarks.serving`. It starts an engine of its own, since it kills it.
"""

import argparse
import asyncio
import shutil
import tempfile
import time
from collections import Counter
from itertools import cycle
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import aiohttp
import numpy as np
import psutil
from opensearchpy import OpenSearch

from benchmarks.corpora import Corpus
from benchmarks.timing import interleaved, milliseconds, ratios, table
from reranker import Reranker
from reranker.launch.engine_directory import EngineDirectory
from tests.support.processes import engines_in
from tests.support.serving import serving

CONNECTIONS = 50
POLICIES = ("clipped", "epsilon", "raw")
# From the input event to the frame after the one that shows its policy.
SLIDE = """([id, value]) => new Promise((done) => {
  const [slider, start] = [document.getElementById(id), performance.now()];
  new MutationObserver((_, observer) => {
    observer.disconnect();
    requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)));
  }).observe(document.getElementById("results"), { childList: true });
  slider.value = value;
  slider.dispatchEvent(new Event("input"));
})"""


def body(text: str) -> dict:
    return {"query": {"match": {"text": text}}, "track_total_hits": 10_000}


def overhead(corpus: Corpus) -> None:
    def row(policy: str) -> list[str]:
        direct = Reranker(corpus.client, corpus.index)
        with serving(corpus.url, "--policy", policy) as server, OpenSearch(server.url) as client:
            ways = {
                "engine": lambda text: corpus.client.search(index=corpus.index, body=body(text)),
                "direct": lambda text: direct.search(body(text), policy).to_response(),
                "served": lambda text: client.search(index=corpus.index, body=body(text)),
            }
            interleaved(ways, corpus.generated(300, seed=2))
            times = interleaved(ways, corpus.generated(500, seed=3))
        ratio = ratios(times["served"], times["direct"])
        return [policy, *(milliseconds(times[way]) for way in ways), ratio]

    header = ["policy", "engine, ms", "`Reranker.search`, ms", "served, ms", "served / `search`"]
    table("One search at a time, new text: median / 95th percentile", header, map(row, POLICIES))


async def load(url: str, corpus: Corpus, seconds: float) -> list[tuple[float, int, float]]:
    """Each search's end since the start, its status and its seconds."""
    texts, outcomes = cycle(corpus.generated(5_000, seed=4)), []
    start = time.perf_counter()

    async def connection() -> None:
        async with aiohttp.ClientSession() as session:
            while (sent := time.perf_counter()) < start + seconds:
                target = f"{url}/{corpus.index}/_search"
                async with session.post(target, json=body(next(texts))) as response:
                    await response.read()
                now = time.perf_counter()
                outcomes.append((now - start, response.status, now - sent))
                if response.status != 200:
                    await asyncio.sleep(0.5)  # as a client that backs off

    await asyncio.gather(*(connection() for _ in range(CONNECTIONS)))
    return outcomes


def throughput(corpus: Corpus) -> None:
    async def row(name: str, url: str, pid: int | None, seconds: int) -> list[object]:
        running, memory = asyncio.create_task(load(url, corpus, seconds)), []
        for _ in range(4 if pid else 0):
            await asyncio.sleep(seconds / 4)
            family = [psutil.Process(pid), *psutil.Process(pid).children()]
            memory.append(f"{sum(each.memory_info().rss for each in family) / 2**20:.0f}")
        _, statuses, times = np.array(await running).T
        figures = [f"{len(times) / seconds:.0f}", milliseconds(times), (statuses != 200).sum()]
        return [name, *figures, ", ".join(memory)]

    def rows():
        asyncio.run(load(corpus.url, corpus, 20))  # to warm the engine up
        for workers in (1, 2):
            with serving(corpus.url, "--workers", workers) as server:
                name = f"served, `--workers {workers}`"
                yield asyncio.run(row(name, server.url, server.process.pid, 60))
        yield asyncio.run(row("the engine", corpus.url, None, 20))

    header = ["through", "searches a second", "median / 95th, ms", "errors", "MB at each quarter"]
    table(f"{CONNECTIONS} connections, 5,000 texts in turn, under clipped", header, rows())


def outage(corpus: Corpus, directory: EngineDirectory) -> None:
    def kill_and_restart() -> None:
        time.sleep(20)
        for process in engines_in(directory.folder):
            process.kill()
        time.sleep(2)
        directory.start(None, port=urlsplit(corpus.url).port, keep=True)

    async def run(url: str) -> list[tuple[float, int, float]]:
        return (await asyncio.gather(load(url, corpus, 90), asyncio.to_thread(kill_and_restart)))[0]

    with serving(corpus.url) as server:
        outcomes = asyncio.run(run(server.url))
    tens = Counter((int(at // 10) * 10, status) for at, status, _ in outcomes if at < 90)
    statuses = sorted({status for _, status in tens})
    rows = ([start, *(tens[start, status] for status in statuses)] for start in range(0, 90, 10))
    table("The engine is killed at 20 s: replies by status", ["from, s", *map(str, statuses)], rows)


def live_page(corpus: Corpus) -> None:
    from playwright.sync_api import sync_playwright

    steps = {"parameter": (0.1, 0.4, 0.7, 1), "k1": (0.6, 0.9, 1.5, 2), "b": (0.3, 0.5, 0.9, 1)}
    with serving(corpus.url) as server, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))

        def row(policy: str, slider: str) -> list[str]:
            page, times = browser.new_page(), []
            for text in corpus.generated(15, seed=5):
                state = urlencode({"index": corpus.index, "query": text, "policy": policy})
                page.goto("about:blank")
                page.goto(f"{server.url}/_reranker/#{state}")
                page.wait_for_selector(".hit", timeout=300_000)
                for value in steps[slider]:
                    times.append(page.evaluate(SLIDE, [slider, value]) / 1000)
                    assert page.locator(".hit").count(), page.get_by_role("alert").text_content()
            page.close()
            return [policy, slider, milliseconds(np.array(times))]

        cases = [("epsilon", "parameter"), *((p, s) for p in POLICIES for s in ("k1", "b"))]
        header = ["policy", "slider", "median / 95th, ms"]
        table("From a slider's move to the new lists", header, (row(*case) for case in cases))


def main() -> None:
    sections = ("throughput", "overhead", "live", "outage")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(sections)}; default: all")
    asked = parser.parse_args().sections or sections
    if unknown := set(asked) - set(sections):
        parser.error(f"there is no section {unknown.pop()}")
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o711)  # under root, the engine runs as another user
        directory = EngineDirectory(Path(name, "engine"))
        try:
            corpus = Corpus("gcide", directory.start("3.5", keep=True).url, Path(name))
            ways = (throughput, overhead, live_page, lambda corpus: outage(corpus, directory))
            for section in asked:
                ways[sections.index(section)](corpus)
        finally:
            directory.remove()


if __name__ == "__main__":
    main()
