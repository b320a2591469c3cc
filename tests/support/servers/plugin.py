"""Runs the engines that `--engine` and `--secured` name, once for all xdist workers."""

import re
from contextlib import ExitStack

import pytest

from reranker.cluster.connect import connect
from tests.support.servers.nodes import SERVERS, running

PASSED = pytest.StashKey[bool]()  # a test's latest phase, for a fixture to see in its teardown
_URLS = pytest.StashKey[dict]()
# How Elasticsearch refuses what is in the modules that Elastic does not publish as artifacts.
_NEEDS = {
    "lang-painless": r"script_lang not supported|unsupported lang \[painless|runs no scripts",
    "analysis-common": r"Unknown (tokenizer|filter|char_filter|analyzer) type \[\w+\]"
    r"|failed to find (global )?(tokenizer|filter|char_filter) under (name )?\[\w+\]",
    "mapper-extras": r"type \[(search_as_you_type|match_only_text|rank_features?|scaled_float)\]",
    "lang-mustache": r"uri \[\S*/_(render|search|msearch)/template|lang \[mustache",
    "parent-join": r"type \[join\]",
    "reindex": r"uri \[\S*/_(reindex|delete_by_query|update_by_query)",
    "rank-eval": r"uri \[\S*/_rank_eval",
}
# These expect what only scripts make possible, so without Painless they fail with no refusal.
_EXPECT_SCRIPTS = re.compile(
    r"test_deep_ranks_can_be_spared|test_scores_and_text_give_the_same|own_order\[.*-script\]"
    r"|test_the_readme_shows|test_ties_across_shards_fall|need_only_numpy"
    r"|cannot_determine_is_refused\[.*-script"
)


@pytest.hookimpl(tryfirst=True)  # before xdist starts its workers
def pytest_sessionstart(session):
    config = session.config
    if hasattr(config, "workerinput"):
        config.stash[_URLS] = config.workerinput["server_urls"]
        return
    named = [*(config.getoption("engine") or ()), *(config.getoption("secured") or ())]
    stack = ExitStack()
    config.add_cleanup(stack.close)
    config.stash[_URLS] = stack.enter_context(running(name for name in named if name in SERVERS))


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node):
    node.workerinput["server_urls"] = node.config.stash[_URLS]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """A test that the engine refuses for want of a module is expected to fail there."""
    report = yield
    if report.failed and call.excinfo and "engine_url" in item.funcargs:
        said = " ".join(map(str, _causes(call.excinfo.value)))
        if _EXPECT_SCRIPTS.search(item.name):
            with connect(item.funcargs["engine_url"]) as client:
                said = said if runs_painless(client) else "runs no scripts"
        for module, refusal in _NEEDS.items():
            if re.search(refusal, said):
                report.outcome, report.wasxfail = "skipped", f"needs the module {module}"
    item.stash[PASSED] = report.passed
    return report


def server_url(config, name):
    return config.stash[_URLS].get(name)


def runs_painless(client):
    nodes = client.nodes.info(metric="plugins")["nodes"].values()
    return any(module["name"] == "lang-painless" for node in nodes for module in node["modules"])


def _causes(error):
    while error:
        yield error
        yield from getattr(error, "exceptions", ())
        error = error.__cause__ or error.__context__
