# Every target sets up .venv by itself. Choose the interpreter with `make test PYTHON=python3.12`.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: test demo lint docs benchmarks install

# Pass pytest options like this: make test ARGS="tests/kdbn -x"
# ARGS=--exhaustive adds the transforms and gradients of every variant, for a release.
# The workers already fill the cores.
test: export OPENBLAS_NUM_THREADS ?= 1
test: $(VENV)/installed-test
	$(BIN)/python -m pytest --numprocesses=auto --maxprocesses=4 --dist=loadgroup $(ARGS)

# Your own data: make demo CSV=plant.csv COLUMN=flow ARGS="--horizon 24"
# The shell reads the two names from the environment, so they may hold spaces and quotes.
demo: override export CSV := $(value CSV)
demo: override export COLUMN := $(value COLUMN)
demo: $(VENV)/installed-demo
	@$(BIN)/python examples/forecast.py $${CSV:+"$$CSV"} $${COLUMN:+"--column=$$COLUMN"} $(ARGS)

lint: $(VENV)/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright --pythonpath $(BIN)/python jaxts
	$(BIN)/lint-imports

# The manual, in site/. Its code blocks run with the tests.
docs: $(VENV)/installed-docs
	$(BIN)/mkdocs build --strict

# One family, on real data: make benchmarks ARGS="kdbn --data DIR"
benchmarks: $(VENV)/installed-bench
	$(BIN)/python -m benchmarks $(ARGS)

# What the tests, the linters and the manual need, in one pass.
install: $(VENV)/installed-test,lint,docs
	@touch $(addprefix $(VENV)/installed-,test lint docs)

# One stamp for each extra in pyproject.toml.
$(VENV)/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[$*]"
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
		echo "jaxts needs Python 3.11 or newer, but $(PYTHON) is $$($(PYTHON) -V 2>/dev/null || echo missing or too old)."; \
		echo "Name another like this: make $(MAKECMDGOALS) PYTHON=python3.12"; exit 1; } >&2
	$(PYTHON) -m venv $(VENV)
