PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-slow lint bench bench-accuracy

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/arcuate demo

# Two test processes share the cores, so idle threads must not spin.
test: install
	OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest -m "not slow" -n 2 --dist loadfile

test-slow: install
	$(BIN)/pytest -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m benchmarks.speed

bench-accuracy: install
	$(BIN)/python -m benchmarks.accuracy
