# CatBoost has no build for Python 3.15, so 3.14 comes first.
# The second try is made outside this folder, where .python-version doesn't apply.
WHERE := -c 'import sys; print(sys.executable)'
PYTHON ?= $(shell python3.14 $(WHERE) 2>/dev/null || (cd / && python3 $(WHERE)))
BIN := .venv/bin

.PHONY: demo test test-bounds lint docs test-install

demo: .venv/installed
	@$(BIN)/varimp demo

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4

test-bounds: .venv/installed-dev
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 -m kernels

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-dev
	$(BIN)/mkdocs build --strict

test-install: .venv/installed-dev
	UV=$(abspath $(BIN)/uv) tests/install.sh $(PYTHON)

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --editable ".[dev]"
# These would hold scikit-learn back a release. The parts that the tests use work with the newest.
	$(BIN)/pip install --quiet --no-deps imbalanced-learn sklearn-compat "scikit-survival; python_version < '3.15'"
	@touch $@
