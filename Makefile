PYTHON ?= python3
BIN := .venv/bin
LOCK := requirements-dev.lock
GRAFANA_CODE := tests/deploy/grafana_code

# Modules are compiled as they are first used. Uncached, each of the many test processes would do it again.
unexport PYTHONDONTWRITEBYTECODE

# With Java and Maven, the tests and benchmarks get Apache's own Kafka broker. Without, they use a mock.
BROKER := $(if $(and $(shell command -v java),$(shell command -v mvn)),.venv/kafka/fetched)
WITH_BROKER := $(BIN)/python -m tests.cluster.broker

.PHONY: demo test test-slow test-client test-lowest lint bench broker check-grafana generate lock

demo: .venv/runtime-installed
	$(BIN)/scorewatch demo $(ARGS)

test: .venv/dev-installed $(BROKER)
	$(WITH_BROKER) $(BIN)/pytest -n 4 --dist loadfile --no-loadscope-reorder $(ARGS)

test-slow: .venv/dev-installed $(BROKER)
	$(WITH_BROKER) $(BIN)/pytest -n 2 --dist loadfile -m "slow or ci" $(ARGS)

OLD_PYTHON ?= python3.10
test-client: .venv/dev-installed
	bash client/test $(BIN)/python $(OLD_PYTHON)

test-lowest: .venv/dev-installed
	$(BIN)/python -m tests.project.lowest $(OLD_PYTHON) $(ARGS)

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/dev-installed $(BROKER)
	$(BIN)/python -m benchmarks $(ARGS)

broker: .venv/dev-installed $(BROKER)
	$(WITH_BROKER)

check-grafana: .venv/dev-installed $(GRAFANA_CODE)/node_modules
	$(BIN)/pytest $(GRAFANA_CODE)/check_dashboards.py $(ARGS)

generate: .venv/dev-installed
	$(BIN)/python -m deploy
	$(BIN)/python -m grafana

lock: $(BIN)/python
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--extra kafka --group dev pyproject.toml --output-file $(LOCK)

$(BIN)/python:
	$(PYTHON) -m venv .venv

# A failure leaves the tests with the mock, and `make broker` with a message.
.venv/kafka/fetched: tests/cluster/java/pom.xml | $(BIN)/python
	rm -rf $(@D)
	-mvn --batch-mode --quiet --file $< dependency:copy-dependencies -DoutputDirectory="$(CURDIR)/$(@D)" && touch $@

$(GRAFANA_CODE)/node_modules: $(GRAFANA_CODE)/package-lock.json
	cd $(GRAFANA_CODE) && npm ci --loglevel error
	touch $@

.venv/runtime-installed: pyproject.toml $(LOCK) | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile --constraint $(LOCK) --editable .
	touch $@

.venv/dev-installed: pyproject.toml $(LOCK) | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile --requirement $(LOCK) --editable .
	touch $@ .venv/runtime-installed
