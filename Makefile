PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs test-install test-oldest

demo: .venv/installed
	@$(BIN)/varimp demo

test: .venv/installed-dev
	$(BIN)/pytest

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-dev
	$(BIN)/mkdocs build --strict

test-install: .venv/installed-dev
	UV=$(abspath $(BIN)/uv) tests/install.sh $(PYTHON)

test-oldest: .venv/installed-dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv-oldest
	$(BIN)/uv pip compile --quiet --python .venv-oldest --resolution lowest-direct pyproject.toml \
		--extra dask --extra lightgbm --extra xgboost --extra catboost \
		| sed '/^xgboost==/{p;s/xgboost/xgboost-cpu/;}' > .venv-oldest/oldest.txt
	$(BIN)/uv pip install --quiet --python .venv-oldest --constraint .venv-oldest/oldest.txt --editable ".[dev]"
	.venv-oldest/bin/pytest

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --editable ".[dev]"
	@touch $@
