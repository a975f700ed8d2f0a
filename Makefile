PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
INSTALLED = $(VENV)/.installed

.PHONY: run lab test lint figures

run: $(INSTALLED)
	$(BIN)/belkit run

lab: $(INSTALLED)
	$(BIN)/jupyter lab notebooks/01_decision_problem.ipynb

test: $(INSTALLED)
	$(BIN)/pytest -n 2

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

figures: run
	rm -f figures/*.png
	cp results/figures/*.png figures/

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
