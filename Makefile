PYTHON ?= python3
BIN := .venv/bin
LOCKED := --quiet --constraint requirements.lock
INSTALL := $(BIN)/pip install --disable-pip-version-check $(LOCKED)
QUICK := $(BIN)/pytest --numprocesses 2 --ignore tests/system
# Naming an end tag that never comes keeps the body of a `block` unindented.
DJHTML := $(BIN)/djhtml --tabwidth 2 --extra-block block,none

.PHONY: demo quick test faults bench lint format lock migrations

demo: .venv/.installed
	@exec $(BIN)/agentdesk demo $(ARGS)

quick: .venv/.installed-dev
	$(QUICK) $(ARGS)

# Everything, and then the in-process tests again on PostgreSQL. Left to itself, xdist would put
# the modules with the fewest tests last, and those are the slowest. Status 5 only means that ARGS
# picked no in-process test.
test: .venv/.installed-dev $(if $(shell command -v npm),tests/node/node_modules)
	$(BIN)/pytest --numprocesses 3 --dist loadscope --no-loadscope-reorder $(ARGS)
	TEST_DATABASE=postgres $(QUICK) $(ARGS) || [ $$? = 5 ]

faults: .venv/.installed-dev
	STORM_CALLS=1000 STORM_FAULTS=100 $(BIN)/pytest -s -o faulthandler_timeout=0 \
		tests/system/faults/test_storm.py $(ARGS)

bench: .venv/.installed-dev
	$(BIN)/python -m benchmarks.versus $(ARGS)

# DjHTML only indents, so a template line that is too long has to be broken by hand.
lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(DJHTML) --check templates
	! LC_ALL=C.UTF-8 grep --recursive --line-number --extended-regexp '.{121}' templates
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/.installed-dev
	$(BIN)/ruff format .
	$(DJHTML) templates

lock: .venv/.installed-dev
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-annotate \
		--custom-compile-command "make lock" --output-file requirements.lock pyproject.toml

migrations: .venv/.installed-dev
	$(BIN)/python manage.py makemigrations

.venv/.installed: pyproject.toml requirements.lock
	@echo "Setting up .venv, which takes about a minute…"
	@$(PYTHON) -m venv .venv
	@$(INSTALL) --editable .
	@touch $@

.venv/.installed-dev: pyproject.toml requirements.lock
	@echo "Setting up .venv with the development tools…"
	@$(PYTHON) -m venv .venv
	@$(INSTALL) uv
	@$(BIN)/uv pip install --python .venv --compile-bytecode $(LOCKED) --editable '.[dev]'
	@touch .venv/.installed $@

tests/node/node_modules: tests/node/package.json
	@npm install --prefix tests/node --silent --no-package-lock --ignore-scripts
	@touch $@
