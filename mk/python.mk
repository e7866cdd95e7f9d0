.PHONY: test-python lint-python

PYTHON_BIN := .tools/conda/bin

test-extra: test-python
lint-extra: lint-python

test-python: build fakecuda
	$(PYTHON_BIN)/pytest -q python

# Scripts in testdata folders are part of tests, and need no annotations.
lint-python:
	$(PYTHON_BIN)/ruff check .
	$(PYTHON_BIN)/ruff format --check --quiet .
	$(PYTHON_BIN)/mypy --strict --allow-untyped-calls python/ndfs examples gpu-check
