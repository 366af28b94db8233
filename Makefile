PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
LOWEST ?= .venv-lowest
PYTEST_FLAGS ?= -n auto --maxprocesses 4 --dist worksteal

.PHONY: demo test lowest lint man samples clean

demo: $(VENV)/.kdcli
	$(BIN)/kdcli groups sample_data/specimens --align similarity --mirror auto \
	    --labels sample_data/specimens.csv --by species --format table

test: lint
	$(BIN)/pytest $(PYTEST_FLAGS)

# The tests, on the lowest version of each package that pyproject.toml allows. Use Python 3.11.
lowest:
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/python -m pip install --quiet uv
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct \
	    --editable '.[test]'
	$(LOWEST)/bin/pytest $(PYTEST_FLAGS)

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

man: $(VENV)/.kdcli
	$(BIN)/python docs/man/generate.py

samples: $(VENV)/.kdcli
	$(BIN)/python sample_data/generate.py

clean:
	rm -rf $(VENV) $(LOWEST) dist

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.kdcli: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.test: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[test]'
	touch $@ $(VENV)/.kdcli
