PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test lint check-wheel gpu-check reproduce

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev,faiss-cpu,ocr,ray]'
	touch $@

demo: setup
	$(BIN)/dgsplits demo

test: setup
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy

check-wheel: setup
	bash .ci/check-wheel

gpu-check: setup
	$(BIN)/python -m benchmarks.gpu

reproduce: setup
	$(if $(IMAGES),,$(error Name your copy of PACS, as in: make reproduce IMAGES=data/PACS))
	$(BIN)/python -m benchmarks.reproduce "$(IMAGES)" $(ARGS)
