PYTHON ?= python3
BIN := .venv/bin
LOCK := requirements-dev.lock

# Modules are compiled as they are first used. Uncached, each of the many test processes would do it again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint bench generate lock

demo: .venv/runtime-installed
	$(BIN)/scorewatch demo $(ARGS)

test: .venv/dev-installed
	$(BIN)/pytest -n 4 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/dev-installed
	$(BIN)/python -m benchmarks $(ARGS)

generate: .venv/dev-installed
	$(BIN)/python -m deploy
	$(BIN)/python -m grafana

lock: $(BIN)/python
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--extra kafka --group dev pyproject.toml --output-file $(LOCK)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/runtime-installed: pyproject.toml $(LOCK) | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile --constraint $(LOCK) --editable .
	touch $@

.venv/dev-installed: pyproject.toml $(LOCK) | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile --requirement $(LOCK) --editable .
	touch $@ .venv/runtime-installed
