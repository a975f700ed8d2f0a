PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
INSTALLED = $(VENV)/.installed
TOOLS = $(VENV)/.installed-tools

.PHONY: run lab quick test lint docs figures

run: $(INSTALLED)
	$(BIN)/belkit run

lab: $(INSTALLED)
	$(BIN)/belkit lab

quick: $(TOOLS)
	$(BIN)/pytest -n 2 --dist worksteal -m "not slow"

test: $(TOOLS)
	$(BIN)/pytest -n 2 --dist worksteal

lint: $(TOOLS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(INSTALLED)
	$(BIN)/python docs/make_reference.py

figures: run
	rm -f figures/0*.png figures/answer.png
	cp results/figures/*.png figures/

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(TOOLS): $(INSTALLED)
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
