.PHONY: test-python lint-python

PYTHON_BIN := $(TOOLS)/conda/bin
PYTHON_FILES = $(patsubst ./%,%,$(shell find . \( -name '.?*' -o -name build \) -prune -o -name '*.py' -print))
PYTHON_TESTS = $(foreach file,$(PYTHON_FILES),$(if $(findstring /testdata/,$(file))$(findstring /tests/,$(file)),$(file)))

test-extra: test-python
lint-extra: lint-python

test-python: build fakecuda
	$(PYTHON_BIN)/pytest -q python

# Tests need no annotations and may patch constants, and some import what only another interpreter has.
lint-python:
	$(PYTHON_BIN)/ruff check --quiet .
	@$(PYTHON_BIN)/ruff format --check --quiet $(PYTHON_FILES)
	@$(PYTHON_BIN)/mypy --strict --allow-untyped-calls $(filter-out $(PYTHON_TESTS),$(PYTHON_FILES))
	@$(PYTHON_BIN)/mypy --cache-dir .mypy_cache/tests --explicit-package-bases --no-site-packages --ignore-missing-imports \
		--disable-error-code var-annotated --disable-error-code assignment --disable-error-code misc $(PYTHON_TESTS)
