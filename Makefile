PYTHON_VERSION := $(shell cat .python-version)
# The first of these that has PYTHON_VERSION builds .venv.
PYTHON ?= python$(PYTHON_VERSION) python3 $$(uv python find $(PYTHON_VERSION) 2>/dev/null)
CHECK_VERSION := -c 'import sys; sys.exit("%d.%d" % sys.version_info[:2] != "$(PYTHON_VERSION)")'
BIN := .venv/bin
STAMP := .venv/installed-$(PYTHON_VERSION)

.PHONY: install demo test

install: $(STAMP)

# A .venv of another Python version is replaced, once the required interpreter has been found.
$(STAMP): pyproject.toml
	@$(BIN)/python $(CHECK_VERSION) 2>/dev/null && exit; \
	for python in $(PYTHON); do \
	    "$$python" $(CHECK_VERSION) 2>/dev/null && exec "$$python" -m venv --clear .venv; \
	done; \
	echo "Python $(PYTHON_VERSION) not found: run 'uv python install $(PYTHON_VERSION)', get it from python.org, or pass PYTHON=PATH to make." >&2; \
	exit 1
	$(BIN)/python -m pip install --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/python tools/demo.py

test: install
	$(BIN)/python -m pytest
