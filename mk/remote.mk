.PHONY: lint-remote
lint-extra: lint-remote
lint-remote:
	$(TOOLS)/conda/bin/ruff check integration/remote
