PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test lint bench wheel

demo: .venv/has-shoal
	@mkdir -p demo
	$(BIN)/python examples/write_wine.py demo/wine.csv
	$(BIN)/shoal cluster demo/wine.csv -o demo/labelled.csv --model demo/wine.shoal --report demo/report.html

test: lint
	@command -v java >/dev/null || echo "Java was not found, so the Spark tests are skipped."
	$(BIN)/pytest -n 2 --dist loadgroup

lint: .venv/has-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# make bench NAME=kmeans runs the tables whose names begin so; FLAGS is --quick or --publish.
# A forced OpenBLAS kernel would slow the peers.
bench: .venv/has-peers
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(NAME) $(FLAGS)

wheel: $(BIN)/python
	$(BIN)/python -m pip wheel --quiet --no-deps --wheel-dir dist .

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-shoal: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable .
	@touch $@

.venv/has-dev: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable ".[dev,spark]"
	@touch $@

# A peer that does not install here shows as missing. fuzzy-c-means pins NumPy 1, but runs on NumPy 2.
.venv/has-peers: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable ".[bench,spark]"
	-for peer in scikit-learn-intelex faiss-cpu superkmeans lightgbm scikit-fuzzy; do $(INSTALL) $$peer; done
	-$(INSTALL) pydantic tqdm && $(INSTALL) --no-deps fuzzy-c-means
	@touch $@
