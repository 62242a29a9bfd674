PYTHON ?= python3
BIN := .venv/bin
FLOORS := build/floors
TEST_PROCESSES ?= 2

.PHONY: setup demo test test-quick lint check-wheel check-floors gpu-check reproduce official

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev,faiss-cpu,ocr,ray]'
	touch $@

demo: setup
	$(BIN)/dgsplits demo

test: setup
	$(BIN)/pytest --numprocesses $(TEST_PROCESSES) --dist loadgroup

test-quick: setup
	$(BIN)/pytest --numprocesses $(TEST_PROCESSES) --dist loadgroup -m 'not slow'

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy

check-wheel: setup
	bash .ci/check-wheel

$(FLOORS)/installed: pyproject.toml .ci/floors.py .ci/floors-constraints.txt
	$(PYTHON) -m venv --clear $(FLOORS)
	$(FLOORS)/bin/python .ci/floors.py >$(FLOORS)/requirements.txt
	$(FLOORS)/bin/pip install --quiet --no-compile --constraint .ci/floors-constraints.txt \
		--requirement $(FLOORS)/requirements.txt hypothesis markdown-it-py psutil pytest pytest-xdist
	touch $@

check-floors: $(FLOORS)/installed
	bash .ci/floors-tests $(FLOORS)/bin/pytest --quiet --disable-warnings --numprocesses $(TEST_PROCESSES)

gpu-check: setup
	$(BIN)/python -m benchmarks.gpu

reproduce: setup
	$(BIN)/python -m benchmarks.reproduce $(TABLE) $(if $(IMAGES),--images "$(IMAGES)") $(ARGS)

official: setup
	$(BIN)/python -m builders.official $(ARGS)
