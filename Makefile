PYTHON ?= python3
BIN := .venv/bin
NODE_BIN := tests/browser/node_modules/.bin
PYTEST := $(BIN)/pytest -q

.PHONY: demo test suite check check-models test-browser test-install test-systemd conformance storm money fuzz interop bench bench-review

demo: .venv/demo.stamp
	@export PAINTONCE_HOME="$(CURDIR)/demo/home"; \
	trap '$(BIN)/paintonce daemon stop >/dev/null' EXIT; \
	$(BIN)/paintonce batch examples/posters.csv -m sketch --size 768x576 \
		--prompt 'A travel poster of {scene}' --out 'demo/{sku}.png' && \
	$(BIN)/paintonce sheet posters
	@echo
	@echo "Open that contact sheet in a browser. To keep, reject and redo the pictures on a live page:"
	@echo "  export PAINTONCE_HOME='$(CURDIR)/demo/home'"
	@echo "  $(BIN)/paintonce review posters"
	@echo "Afterwards, \`$(BIN)/paintonce daemon stop\` stops the demo's daemon."

test: .venv/test.stamp
	$(MAKE) --no-print-directory -j 2 check suite

# The first pass compiles the tests once. Without it, every worker would.
suite: .venv/test.stamp
	-PYTHONDONTWRITEBYTECODE= $(PYTEST) --collect-only >/dev/null
	$(PYTEST) -n 7 --dist worksteal

check: .venv/test.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-browser: .venv/browser.stamp $(NODE_BIN)/stamp
	$(NODE_BIN)/biome ci --error-on-warnings paintonce/review/page paintonce/reports
	$(NODE_BIN)/tsc -p tests/browser
	$(PYTEST) tests/browser

test-install: .venv/test.stamp
	$(PYTEST) -m slow tests/install

test-systemd: .venv/test.stamp
	$(PYTEST) -rs -m slow tests/systemd

conformance: .venv/test.stamp
	$(PYTEST) -n 5 -m "" tests/test_conformance.py

storm: .venv/test.stamp
	$(BIN)/python -m benchmarks.storm $(ARGS)

money: .venv/test.stamp
	HISTORIES=$${HISTORIES:-300} $(PYTEST) -s tests/painting/test_money_state_machine.py

fuzz: .venv/test.stamp
	$(PYTEST) -m slow tests/daemon/test_frames.py

interop: .venv/test.stamp .venv-interop/stamp .venv-litellm/stamp tests/interop/apps/node_modules/stamp
	$(PYTEST) -m slow tests/interop $(ARGS)

bench: .venv/test.stamp .venv-peers/stamp .venv-litellm/stamp
	$(BIN)/python -m benchmarks.bench $(ARGS)

# Only LiteLLM's table is read, so it is installed afresh and without what it needs to run.
check-models: .venv/test.stamp
	$(BIN)/python -m pip install -q --no-deps --upgrade --no-compile --target .venv/litellm-table litellm
	$(BIN)/python -m tools.check_models .venv/litellm-table

bench-review: .venv/browser.stamp
	$(BIN)/python -m benchmarks.review $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/demo.stamp: pyproject.toml requirements-dev.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -c requirements-dev.txt -e .
	@touch $@

.venv/test.stamp: pyproject.toml requirements-dev.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -r requirements-dev.txt -e .
	@touch $@ .venv/demo.stamp

.venv/browser.stamp: tests/browser/requirements.txt .venv/test.stamp
	$(BIN)/python -m pip install -q -r $<
	@touch $@

$(NODE_BIN)/stamp: tests/browser/package.json
	cd tests/browser && npm install --no-audit --no-fund
	@touch $@

tests/interop/apps/node_modules/stamp: tests/interop/apps/package-lock.json
	@command -v npm >/dev/null || { echo "This needs Node 20 or later, with npm."; exit 1; }
	cd $(dir $<) && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error
	@touch $@

.venv-interop/stamp: tests/interop/requirements.txt
.venv-litellm/stamp: tests/interop/requirements-litellm.txt
.venv-peers/stamp: benchmarks/requirements.txt
.venv-interop/stamp .venv-litellm/stamp .venv-peers/stamp:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install -q -r $<
	@touch $@
