# Needs Python 3.11 or later, git and make. Everything else is fetched into .venv or your cache.
PYTHON ?= python3
BIN := .venv/bin
SOURCE := iterion_temporal workflows activities

.PHONY: install demo test test-slow lint chaos fuzz bench pins

install: .venv/installed

.venv/installed: pyproject.toml requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv
	$(BIN)/uv pip install --quiet --python .venv --compile-bytecode -r requirements.txt -e .
	$(BIN)/python -m compileall -q $(SOURCE)
	@touch $@

demo: install
	$(BIN)/iterion run examples/demo.bot

test: install
	$(BIN)/pytest -n 3 --dist worksteal -m "not slow"

test-slow: install
	$(BIN)/pytest -n 3 --dist worksteal -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

chaos: install
	$(BIN)/python tests/chaos.py --kills 200

fuzz: install
	$(BIN)/uv pip install --quiet --python .venv atheris
	for target in lexer compiler expressions; do \
		$(BIN)/python tests/fuzz/fuzz.py $$target -max_total_time=60 || exit; done

bench: install
	$(BIN)/uv venv --quiet --allow-existing --python .venv .venv/rivals
	$(BIN)/uv pip install --quiet --python .venv/rivals --compile-bytecode -r benchmarks/requirements.txt
	PYTHONPATH=tests $(BIN)/python benchmarks/run.py $(ONLY)

pins: install
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --group dev \
		--no-header --no-annotate pyproject.toml -o requirements.txt
