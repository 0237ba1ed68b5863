# Every target sets up what it needs in .venv. PYTHON is the interpreter to build that from.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench docs notebooks notebook-outputs clean

demo: .venv/has-demo
	$(BIN)/python examples/digits.py

test: .venv/has-dev
	$(BIN)/python -m pytest

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/has-peers
	$(BIN)/python -m benchmarks

docs: .venv/has-docs
	$(BIN)/mkdocs build --strict
	@echo "Open build/site/index.html, or run $(BIN)/mkdocs serve to search it too"

notebooks: .venv/has-notebooks
	$(BIN)/jupyter lab notebooks

# Run the notebooks and store their outputs. ONLY="03 05" picks some.
notebook-outputs: .venv/has-notebooks
	$(BIN)/python tools/run_notebooks.py $(ONLY)

clean:
	rm -rf .venv build *.egg-info

.venv/has-%: setup.cfg | $(BIN)/pip
	$(BIN)/python -m pip install --editable ".[$*]"
	touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: try make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
