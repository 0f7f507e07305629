# Each target makes the virtual environment that it needs. ARGS goes to the command.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test check lint benchmark

demo: .venv/has-base
	$(BIN)/streamlin demo $(ARGS)

test: .venv/has-test
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal $(ARGS)

check: lint
	FUZZ_ROUNDS=500 $(MAKE) test ARGS="--in-process -m 'not slow' -q -rfE $(ARGS)"

lint: .venv/has-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/has-test .venv/has-benchmark
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.$(if $(filter base,$*),,[$*])'
	touch $@
