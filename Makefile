PYTHON ?= python3
PROFILE ?= quick
BASE ?= main
ONLY ?=
SUITES ?=
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: report publish setup test lint test-cluster peers bench api

report: setup
	@$(BIN)/clusterlab reproduce --profile $(PROFILE)

# Stored runs would keep the commit and the hardware that they were made on.
publish: setup
	rm -rf results/publish
	@$(BIN)/clusterlab reproduce --profile paper --out results/publish
	mkdir -p reports/latest
	cp results/publish/runs.csv results/publish/pictures.csv reports/latest
	$(BIN)/python -m clusterlab.reports reports/latest

# Java and the jar are in the user's cache, which may have been emptied since the install.
setup: $(INSTALLED)
	@$(BIN)/python -m clusterlab.algorithms.affinity.hadoop

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15))' || { \
		echo "clusterlab needs Python 3.15 or later, and $(PYTHON) is: $$($(PYTHON) -V 2>&1)"; \
		echo "Name a newer one, as in: make PYTHON=python3.15"; exit 1; } >&2
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[all,dev]"
	touch $@

test: lint setup
	$(BIN)/pytest --numprocesses 2 --dist loadfile

# mypy and import-linter find a package by its directory's name, so they read the root through a link.
lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p .venv/types && ln -sfn ../.. .venv/types/clusterlab
	cd .venv/types && ../bin/mypy --config-file ../../pyproject.toml \
		$(addprefix -p clusterlab.,utils algorithms datasets harness reports benchmarks docs.api)
	cd .venv/types && ../bin/lint-imports --no-cache --no-logo ../../pyproject.toml

test-cluster: setup
	$(BIN)/pytest -m cluster --capture=no tests/algorithms

peers: setup
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[peers]"
	$(BIN)/python -m clusterlab.benchmarks.peers $(SUITES) --only '$(ONLY)' --write

bench: setup
	$(BIN)/python -m clusterlab.benchmarks.regressions '$(BASE)' '$(ONLY)'

api: $(INSTALLED)
	$(BIN)/python docs/api/generate.py
