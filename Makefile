PYTHON ?= python3
UV ?= uv
# Twice as many workers as cores, since tests spend much of their time waiting for a process, a server or a time limit.
PYTEST_FLAGS ?= $(WORKERS)
WORKERS = -n $(shell echo $$((2 * $$(nproc)))) --dist worksteal
BIN := .venv/bin
EXTRAS := mcp postgres
PINNED := requirements.txt $(EXTRAS:%=requirements-%.txt)
WORKFLOWS := $(wildcard .github/workflows/*.yml templates/workflows/*.yml)
# `.ci/run` puts the programs that it installs here. Sandboxed tests need the path to be absolute.
export PATH := $(PATH):$(CURDIR)/.tools/programs/bin
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test quick lint format schema tools lock clean
.DELETE_ON_ERROR:

demo: .venv/.runtime
	$(BIN)/miracle demo

test: .venv/.dev tools
	$(BIN)/pytest $(PYTEST_FLAGS)

quick: .venv/.dev tools
	$(BIN)/pytest $(PYTEST_FLAGS) -m "not slow"

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/zizmor --offline --no-progress action.yml $(WORKFLOWS)
	$(if $(shell PATH="$(PATH)" command -v actionlint),actionlint $(WORKFLOWS),@echo "Skipped: the program actionlint is not installed.")

format: .venv/.dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

schema: .venv/.dev
	$(BIN)/python -m bot.config.schema > docs/settings.schema.json

.venv/.runtime: requirements.txt pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --require-hashes --no-deps -r requirements.txt
	$(BIN)/pip install --quiet --no-deps --editable .
	$(BIN)/python -m compileall -q bot
	touch $@

.venv/.dev: .venv/.runtime requirements-dev.txt
	$(BIN)/pip install --quiet --no-deps -r requirements-dev.txt
	touch $@

# What tests use besides programs. Without npm, the tests that need its packages skip and say so.
NODE_TOOLS := .tools/node/.done .tools/node-oldest/.done .tools/node-newest/.done
MANAGERS := $(patsubst %,.tools/managers/%/.done,poetry pdm pipenv)
tools: .tools/python/.done .tools/django/.done .tools/wheels/.done .tools/index/.done $(MANAGERS)
tools: $(if $(shell command -v npm),$(NODE_TOOLS) .tools/tarballs/.done .tools/github-openapi.json)

# The sample projects' environment. With no plugin to load, its pytest starts in under half the time.
# The distribution's Python is often the better optimised build, so it is taken if it has the same version.
RELEASE := -c 'import ensurepip, sys; print(sys.version_info[:2])' 2>/dev/null
SAMPLE_PYTHON = $(shell [ "$$(/usr/bin/python3 $(RELEASE))" = "$$($(BIN)/python $(RELEASE))" ] && echo /usr/bin/python3)
.tools/python/.done: requirements-dev.txt tests/support/quick_start.py | .venv/.runtime
	$(or $(SAMPLE_PYTHON),$(BIN)/python) -m venv --clear --without-pip $(@D)
	$(BIN)/pip --python $(@D)/bin/python install --quiet --constraint requirements-dev.txt pip pytest
	cp tests/support/quick_start.py $(@D)/lib/python3*/site-packages
	cd $(@D)/lib/python3*/site-packages && echo 'import quick_start' > quick_start.pth
	$(@D)/bin/python -c pass
	touch $@

# An environment with Django, and without pytest.
.tools/django/.done: | .venv/.runtime
	$(BIN)/python -m venv --clear --without-pip $(@D)
	$(BIN)/pip --python $(@D)/bin/python install --quiet 'django==5.2.*'
	touch $@

# What the tests' own registry offers, beside its made-up package.
.tools/index/.done: | .venv/.runtime
	$(BIN)/pip download --quiet --only-binary :all: --dest $(@D) 'uv==0.11.*' pytest setuptools pg8000 'django==5.2.*'
	touch $@

.tools/tarballs/.done:
	mkdir -p $(@D)
	npm pack --silent --pack-destination $(@D) pnpm@10.12.1 yarn@1.22.22 @yarnpkg/cli-dist@4.19.0
	touch $@

poetry := poetry==2.5.4
pdm := pdm[locked]==2.29.3
pipenv := pipenv==2026.14.2
$(MANAGERS): .tools/managers/%/.done: | .venv/.runtime
	$(BIN)/python -m venv --clear --without-pip $(@D)
	$(BIN)/pip --python $(@D)/bin/python install --quiet '$($*)'
	mkdir $(@D)/only && ln -s ../bin/$* $(@D)/only
	touch $@

# For each Python that installs from them: the test image's, and the two that the action may pick.
# setuptools lets the tests build Miracle's own wheel offline.
VERSION := -c 'import sys; print("%d.%d" % max(sys.version_info[:2], (3, 11)))'
.tools/wheels/.done: $(PINNED) | .venv/.runtime
	for version in $$({ echo 3.11; $(BIN)/python $(VERSION); /usr/bin/python3 $(VERSION); } 2>/dev/null | sort -u); do \
	  $(BIN)/pip download --quiet --require-hashes --no-deps --only-binary :all: --python-version $$version \
	    $(PINNED:%=-r %) -d $(@D) || exit; \
	done
	$(BIN)/pip download --quiet --no-deps --only-binary :all: 'setuptools>=77' -d $(@D)
	touch $@

.tools/node/.done: tests/support/node/package.json
.tools/node-oldest/.done: tests/support/node/oldest/package.json
.tools/node-newest/.done: tests/support/node/newest/package.json
$(NODE_TOOLS):
	mkdir -p $(@D)
	cp $^ $(@D)
	npm install --no-package-lock --no-audit --no-fund --loglevel error --prefix $(@D)
	touch $@

.tools/github-openapi.json: tests/support/github_spec.py | .venv/.runtime
	$(BIN)/python -m tests.support.github_spec
	touch $@

# After a change to the dependencies in pyproject.toml. LOCK_FLAGS=--upgrade takes newer releases.
# An extra's file holds only what it adds to requirements.txt.
LOCK := $(UV) pip compile --quiet pyproject.toml --universal --python-version 3.11 --custom-compile-command "make lock"
lock:
	$(LOCK) $(LOCK_FLAGS) --generate-hashes --only-binary :all: -o requirements.txt
	for extra in $(EXTRAS); do \
	  $(LOCK) $(LOCK_FLAGS) --generate-hashes --only-binary :all: --extra $$extra -c requirements.txt \
	    $$(sed -n 's/^\([^ ]*\)==.*/--no-emit-package \1/p' requirements.txt) -o requirements-$$extra.txt || exit; \
	done
	$(LOCK) $(LOCK_FLAGS) --all-extras $(PINNED:%=-c %) --no-annotate -o requirements-dev.txt

clean:
	rm -rf .venv .tools build dist *.egg-info .coverage .coverage.* .*_cache .hypothesis
