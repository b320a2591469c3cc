"""Seeded queries and bodies of every kind that a shop sends."""

import random

from tests.support.corpora import COMMON, WORDS

SATURATED = ["oak", "elm", "ash"]
STORED_SCRIPT = "test-reranker-boost-by-stars"
STORED_TEMPLATE = "test-reranker-any-query"
TEMPLATE = '{"query": {{#toJson}}query{{/toJson}}, "size": {{size}}}'


def as_sent(body):
    """A template's body stands here as the body that it renders, with the template's id."""
    return {"id": body["id"], "params": body} if "id" in body else body


class ShopQueries:
    TEXT_KINDS = (
        *("match", "multi_match", "query_string", "simple_query_string", "synonyms", "fuzzy"),
        *("cross_fields", "phrase_prefix", "bool_prefix", "terms_set"),
    )
    KINDS = (
        *TEXT_KINDS,
        "combined_fields",
        "bool",
        "same_words",
        "function_score",
        "boosting",
        "nested",
        "script",
    )
    BODIES = (
        *("rescore", "collapse", "min_score", "sort", "fields_first", "search_after"),
        *("post_filter", "runtime", "retriever", "suggest", "inner_hits", "template", "mixed"),
    )

    def __init__(self, seed, runtime_key="derived"):
        self.runtime_key = runtime_key
        self.rng = random.Random(seed)
        self.only_saturated = False

    def of(self, kind):
        """One in five has only saturated words."""
        self.only_saturated = self.rng.random() < 0.2
        return getattr(self, kind)()

    def word(self):
        return self.rng.choice(SATURATED if self.only_saturated else WORDS)

    def words(self, least=1, most=4):
        return " ".join(self.word() for _ in range(self.rng.randint(least, most)))

    def pair(self):
        return " ".join(self.rng.sample(SATURATED if self.only_saturated else list(COMMON), 2))

    def maybe(self, **choices):
        return {key: self.rng.choice(of) for key, of in choices.items() if self.rng.random() < 0.3}

    def fields(self):
        return self.rng.choice(
            [["text"], ["text", "title"], ["text", "title^3"], ["title^0.5", "text^2"]]
        )

    def operator(self):
        return self.rng.choice([{}, {}, {}, {"operator": "and"}, {"minimum_should_match": "60%"}])

    def any_text(self):
        return getattr(self, self.rng.choice(self.TEXT_KINDS))()

    def match(self):
        options = {"query": self.words()} | self.operator() | self.maybe(boost=[0.3, 2])
        return {"match": {self.rng.choice(["text", "title"]): options}}

    def multi_match(self):
        kind = self.rng.choice(["best_fields", "most_fields", "phrase"])
        options = {"query": self.pair(), "slop": 2} if kind == "phrase" else {"query": self.words()}
        options |= {"type": kind, "fields": self.fields()} | self.maybe(tie_breaker=[0.3])
        return {"multi_match": options}

    def query_string(self):
        forms = ["{}", "{}", "{}", "+{}", "-{}", "{}^2", "title:{}", "({} AND {})", "({} OR {})^3"]
        parts = [self.rng.choice(forms).format(self.word(), self.word()) for _ in range(3)]
        extra = [
            '"{}"',
            '"{}"~3',
            "rare1*",
            "r?re2",
            "*re2 title:r*e3",
            "/rare[12]/",
            "title:[rare1 TO rare2]",
            "stock:[1 TO 2]",
            "stock:1",
            "_exists_:title",
            "",
        ]
        text = " ".join([self.word(), *parts[: self.rng.randint(0, 3)], self.rng.choice(extra)])
        text = self.rng.choice([text.format(self.pair())] * 2 + [self.words()])
        options = {"query": text, "fields": self.fields()}
        return {"query_string": options | self.maybe(default_operator=["and"], boost=[2])}

    def simple_query_string(self):
        forms = [
            "{} {}",
            "{} {}",
            "{} | {}",
            "{} +{}",
            "{} -{}",
            "{} rare1*",
            '{} "PAIR"',
            "({} {}) box",
        ]
        text = self.rng.choice(forms).format(self.words(), self.word()).replace("PAIR", self.pair())
        options = {"query": text, "fields": self.fields()}
        return {"simple_query_string": options | self.maybe(default_operator=["and"])}

    def synonyms(self):
        return self.rng.choice(
            [
                {"match": {"syn": {"query": self.words()} | self.operator()}},
                {"match": {"syn": self.words()}},
                {"match_phrase": {"syn": self.pair()}},
                {"multi_match": {"query": self.words(), "fields": ["syn^2", "title"]}},
                {"query_string": {"query": f'{self.words()} "{self.pair()}"', "fields": ["syn^2"]}},
                {"simple_query_string": {"query": self.words(), "fields": ["syn", "title"]}},
            ]
        )

    def fuzzy(self):
        typo = self.rng.choice(
            ["oal", "elms", "asg"] + ["rare1x", "bax", "rare"] * (not self.only_saturated)
        )
        text, options = f"{typo} {self.words(0, 2)}", {"fuzziness": self.rng.choice([1, "AUTO", 2])}
        return self.rng.choice(
            [
                {"match": {"text": {"query": text} | options | self.operator()}},
                {"multi_match": {"query": text, "fields": self.fields()} | options},
                {"fuzzy": {"text": {"value": typo} | options}},
                {"query_string": {"query": f"{typo}~1 {self.words()}", "fields": self.fields()}},
                {"simple_query_string": {"query": f"{typo}~1 {self.words()}", "fields": ["text"]}},
            ]
        )

    def cross_fields(self):
        options = {"query": self.words(), "type": "cross_fields", "fields": ["text", "title^2"]}
        return {"multi_match": options | self.operator() | self.maybe(tie_breaker=[0.3, 1])}

    def combined_fields(self):
        options = {"query": self.words(), "fields": ["text", "title^2"]}
        return {"combined_fields": options | self.operator()}

    def phrase_prefix(self):
        prefixes = ["e", "oa", "as"] + ["pad", "rare1"] * (not self.only_saturated)
        text = f"{self.word()} {self.rng.choice(prefixes)}"
        many = {"multi_match": {"query": text, "type": "phrase_prefix", "fields": self.fields()}}
        return self.rng.choice([{"match_phrase_prefix": {"text": text}}, many])

    def bool_prefix(self):
        text = f"{self.words()} {self.rng.choice(['e', 'rare1', 'bo'])}"
        many = {"multi_match": {"query": text, "type": "bool_prefix", "fields": self.fields()}}
        return self.rng.choice([{"match_bool_prefix": {"text": text}}, many])

    def terms_set(self):
        options = {
            "terms": sorted(set(self.words(2).split())),
            "minimum_should_match_field": "stock",
        }
        return {"terms_set": {"text": options}}

    def bool(self):
        clauses = {"should": [self.any_text(), self.any_text()]}
        in_stock = {"range": {"stock": {"gte": 1}}}
        return {
            "bool": clauses
            | self.maybe(must=[self.match()], filter=[in_stock], must_not=[in_stock])
        }

    def same_words(self):
        """One text in clauses of several kinds, which then share their terms."""
        text, field = self.words(2, 3), self.rng.choice(["text", "text", "syn"])
        prefix = {"query": text[:-1]} | self.maybe(max_expansions=[4])
        clauses = [
            {"match": {field: text}},
            {"match": {field: {"query": text, "fuzziness": self.rng.choice([1, "AUTO"])}}},
            {"match_phrase": {field: {"query": text, "slop": 3}}},
            {"match_phrase_prefix": {field: prefix}},
            {"match_bool_prefix": {field: prefix}},
            {"multi_match": {"query": text, "type": "cross_fields", "fields": [field, "title^2"]}},
        ]
        some = self.rng.sample(clauses, self.rng.randint(2, 3))
        return self.rng.choice([{"bool": {"should": some}}, {"dis_max": {"queries": some}}])

    def function_score(self):
        mode = self.rng.choice(["multiply", "multiply", "sum", "avg", "max", "min"])
        functions = [{"field_value_factor": {"field": "stars"}}]
        functions += [{"filter": {"term": {"stock": 0}}, "weight": 0.2}] * self.rng.randrange(2)
        options = {"query": self.any_text(), "functions": functions, "boost_mode": mode}
        return {"function_score": options | self.maybe(boost=[3])}

    def boosting(self):
        options = {"positive": self.any_text(), "negative": {"term": {"stock": 0}}}
        return {"boosting": options | {"negative_boost": self.rng.choice([0, 0.3])}}

    def nested(self):
        options = {"path": "parts", "query": {"match": {"parts.text": self.words()}}}
        nested = {"nested": options | {"score_mode": self.rng.choice(["avg", "sum", "max", "min"])}}
        return self.rng.choice([nested, nested, {"bool": {"should": [nested, self.match()]}}])

    def script(self):
        inline = {"source": "Math.sqrt(_score) * doc['stars'].value"}
        script = self.rng.choice([inline, {"source": "1 / (1 + _score)"}, {"id": STORED_SCRIPT}])
        inner = getattr(
            self, self.rng.choice(["match", "multi_match", "query_string", "cross_fields"])
        )()
        as_function = {"query": inner, "script_score": {"script": script}}
        as_function |= self.maybe(boost_mode=["replace", "sum"])
        return self.rng.choice(
            [{"script_score": {"query": inner, "script": script}}, {"function_score": as_function}]
        )

    def body(self, kind):
        """A whole body around a query of any kind."""
        query = self.of(self.rng.choice([*self.TEXT_KINDS, "match", "function_score", "boosting"]))
        rest = getattr(self, f"_{kind}")(query)
        return {"query": query, "size": self.rng.choice([3, 10, 25])} | rest

    def _rescore(self, query):
        def stage(window):
            options = {"rescore_query": self.rng.choice([self.match(), self.multi_match()])}
            options |= self.maybe(query_weight=[0.7], rescore_query_weight=[2])
            modes = ["multiply", "avg", "max", "min"]
            return {"window_size": window, "query": options | self.maybe(score_mode=modes)}

        return {
            "rescore": self.rng.choice([stage(7), stage(30), stage(400), [stage(400), stage(400)]])
        }

    def _collapse(self, query):
        return {"collapse": {"field": "brand"}} | self.maybe(**{"from": [4]})

    def _min_score(self, query):
        return {"min_score": self.rng.choice([0.0123, 0.377, 1.311, 2.913])}

    def _sort(self, query):
        return {"sort": ["_score", {"serial": self.rng.choice(["asc", "desc"])}]}

    def _fields_first(self, query):
        return {"sort": [{"stock": "desc"}, "_score", "serial"]} | self.maybe(track_scores=[True])

    def _search_after(self, query):
        after = [self.rng.randrange(3), self.rng.choice([0.0123, 0.377, 1.311, 2.913]), 0]
        return self._fields_first(query) | {"search_after": after}

    def _post_filter(self, query):
        return {"post_filter": {"range": {"stock": {"lte": 1}}}, "stats": ["shop"]}

    def _runtime(self, query):
        """The same filter, through a field that the search defines."""
        if self.runtime_key == "runtime_mappings":  # with no script, it reads the source
            return self._post_filter(query) | {self.runtime_key: {"stock": {"type": "long"}}}
        spare = {"type": "long", "script": "emit(doc['stock'].value - 1)"}
        return {"post_filter": {"range": {"spare": {"lte": 0}}}, self.runtime_key: {"spare": spare}}

    def _mixed(self, query):
        order = self.rng.choice([self._sort, self._fields_first, self._collapse])
        return order(query) | self._min_score(query) | self._post_filter(query) | {"from": 2}

    def _suggest(self, query):
        return {"suggest": {"fix": {"text": f"{self.word()}x", "term": {"field": "text"}}}}

    def _inner_hits(self, query):
        parts = {"path": "parts", "query": {"match": {"parts.text": self.words()}}}
        parts |= {"score_mode": self.rng.choice(["avg", "sum", "max"]), "inner_hits": {"size": 9}}
        return {"query": {"bool": {"should": [query, {"nested": parts}]}}}

    def _template(self, query):
        return {"id": STORED_TEMPLATE}

    def _retriever(self, query):
        return {
            "query": None,
            "retriever": {"standard": {"query": query, "filter": {"term": {"stock": 1}}}},
        }
