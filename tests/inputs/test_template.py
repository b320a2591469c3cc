import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from reranker.cluster.indexing import delete_index, index_documents
from reranker.errors import InputError
from reranker.inputs.template import Template

HOSTILE = '"}}, \\1 \\g<0> {{query}} \n'


def test_text_cannot_leave_its_string(write):
    source = json.dumps({"query": {"bool": {"should": [{"match": {"text": "a {{ query }}"}}]}}})
    for template in Template.load(source), Template.load(write("t.json", source)):
        assert template.fill(HOSTILE) == {"bool": {"should": [{"match": {"text": f"a {HOSTILE}"}}]}}


def test_a_script_takes_text_as_a_parameter():
    script = {"source": "params.q.length()", "params": {"q": "{{query}}"}}
    filled = Template({"script_score": {"query": {"match_all": {}}, "script": script}}).fill("a*")
    assert filled["script_score"]["script"]["params"] == {"q": "a*"}


def test_a_field_may_be_called_script():
    assert Template({"match": {"script": "{{query}}"}}).fill("a") == {"match": {"script": "a"}}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ('{"script": {"script": "\'{{query}}\' == 1"}}', "would become code"),
        ('{"script_score": {"script": {"source": "{{query}}"}}}', "would become code"),
        ('{"bool": {"filter": {"script": {"script": {"id": "{{query}}"}}}}}', "would become code"),
        ('{"wrapper": {"query": "{{query}}"}}', "does not take query text"),
        ('{"multi_match": {"query": "a", "fields": ["{{query}}"]}}', "does not take query text"),
        ('{"terms": {"tag": {"index": "{{query}}"}}}', "does not take query text"),
        ('{"match": {"{{query}}": "a"}}', "cannot be a key"),
        ('{"match": {"text": {{query}}}}', "put the slot in quotes"),
        ('{"match": {"text": "{{q}}"}}', 'has no "{{query}}"'),
        ('{"match": {"text": "{{query}} {{#q}}"}}', "{{#q}} is not filled in"),
        ('{"match": {"text": "rye"}}', "has no"),
        ('{"match": ', "not valid JSON"),
        ("missing.json", "cannot read missing.json"),
    ],
)
def test_a_template_that_would_not_keep_text_as_text_is_refused(source, message):
    with pytest.raises(InputError, match=message):
        Template.load(source)


def test_a_body_keeps_what_bears_on_the_ranking():
    body = {"query": {"match": {"text": "{{query}}"}}, "collapse": {"field": "shop"}}
    filled = Template(body | {"size": 5}).fill("rye")
    assert filled == body | {"query": {"match": {"text": "rye"}}}


def test_numeric_slots_take_numbers_and_query_text_is_no_slot():
    template = Template.load(
        '{"multi_match": {"query": "{{query}}", "fields": ["title^{{title}}", "text"], '
        '"tie_breaker": {{ tie }}, "boost": "{{title}}"}}'
    )
    assert template.slots == ("title", "tie")
    assert template.bind({"title": 20.0, "tie": 0.3}).fill("{{tie}}")["multi_match"] == {
        "query": "{{tie}}",
        "fields": ["title^20", "text"],
        "tie_breaker": 0.3,
        "boost": 20,
    }
    with pytest.raises(InputError, match="--param tie=NUMBER"):
        template.bind({"title": 2}).fill("rye")
    with pytest.raises(InputError, match="Did you mean 'title'"):
        template.bind({"titel": 2})


WORDS = ["rye", "oat", "AND", "OR", "NOT", "TO", "title", "ry"]
SYNTAX = [*'+-=&|><!(){}[]^"~*?:\\/', "&&", "||", " ", " ", "\u3000", "\t", "\\u0041"]


@pytest.fixture(scope="module")
def words(client):
    name = f"test-template-{id(client):x}"
    index_documents(client, name, [*WORDS, "rye oat", "oat rye", "u0041"], analyzer="alnum")
    yield name
    delete_index(client, name)


@pytest.mark.parametrize("clause", ["query_string", "simple_query_string"])
@settings(derandomize=True, max_examples=150, deadline=None)
@given(parts=st.lists(st.sampled_from(WORDS + SYNTAX), min_size=1, max_size=6))
@example(parts=[">", "oat"])
@example(parts=["*"])
@example(parts=["rye AND oat"])
@example(parts=["rye NOT oat OR"])
def test_query_syntax_scores_as_the_same_text_does_in_a_match(client, words, clause, parts):
    def scores(query):
        hits = client.search(index=words, body={"query": query, "size": 20})["hits"]["hits"]
        return {hit["_id"]: pytest.approx(hit["_score"], rel=1e-5) for hit in hits}

    text = "".join(parts)
    filled = Template({clause: {"query": "{{query}}", "fields": ["text"]}}).fill(text)
    assert scores(filled) == {k: v.expected for k, v in scores({"match": {"text": text}}).items()}


@pytest.mark.parametrize("clause", ["wildcard", "regexp"])
def test_pattern_syntax_matches_only_itself(client, index_name, clause):
    tags = ["a*", "ab", "a.", "a?", "[a]", "a", "a\\", "@", 'a"', "<1-2>"]
    index_documents(client, index_name, [{"id": tag, "text": "", "tag": tag} for tag in tags])
    for template in {"tag": "{{query}}"}, {"tag": {"value": "{{query}}"}}:
        for tag in tags:
            body = {"query": Template({clause: template}).fill(tag)}
            hits = client.search(index=index_name, body=body)["hits"]["hits"]
            assert [hit["_id"] for hit in hits] == [tag]
