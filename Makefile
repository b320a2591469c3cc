# Needs only Python 3.11 or later. Everything is installed into .venv.
PYTHON ?= python3
BIN := .venv/bin
SLOW_WITHOUT_SCRIPTS := tests/reports/test_real_reports.py::test_measures_equal_ir_measures_on_the_exported_runs

.PHONY: demo test test-engines test-clients lint bench

demo: .venv/installed
	@$(BIN)/reranker demo

test: .venv/installed-dev
	$(BIN)/pytest $(PYTEST_ARGS)

# Also on Elasticsearch, with plugins, and on secured clusters. It needs Maven.
test-engines: .venv/installed-dev .venv/installed-embeddings
	$(BIN)/pytest -n 2 --dist worksteal -m "not container and not clients" \
		--engine os3 --engine es9 --engine os2 --engine es8 --briefly os2 --briefly es8 \
		--secured os2-secured --secured es8-secured --deselect '$(SLOW_WITHOUT_SCRIPTS)[es9' \
		$(PYTEST_ARGS)

# The frameworks pin an older elasticsearch client, so they get an environment of their own.
test-clients: | $(BIN)/pip
	$(BIN)/python -m venv .venv-clients
	.venv-clients/bin/pip install --quiet --editable '.[dev,clients]'
	npm ci --prefix tests/serve/javascript
	.venv-clients/bin/pytest --engine 3.5 -m clients $(PYTEST_ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks $(BENCH_ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	@touch $@
