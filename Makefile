PYTHON ?= python3
BIN = .venv/bin
# mypy and the import check cannot follow the mapping from the source folders, so they read an installed copy.
COPY = build/installed
# pip is told not to compile all of TensorFlow, so Python must be free to keep the modules that it does compile.
unexport PYTHONDONTWRITEBYTECODE

PYTEST = TF_NUM_INTRAOP_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest
KAFKA_PORT ?= 9092

.PHONY: demo test quick cluster kafka lint

demo: .venv/installed
	$(BIN)/recokit train --embedder skipgram --encoder transformer

test: .venv/installed
	$(PYTEST) -n 2 --dist loadfile

# Leaves out the folders whose tests each train a model, and whatever is marked slow.
quick: .venv/installed
	$(PYTEST) -n 2 --dist loadfile -m 'not slow' \
		$(addprefix --ignore=tests/,cli network plugins studies training storage/test_export.py test_recipes.py test_warm_up.py)

# Three brokers fill a small machine, so these tests run alone.
cluster: .venv/installed
	$(PYTEST) -m cluster tests/adapters/kafka

kafka:
	exec $(PYTHON) broker/local_kafka.py $(KAFKA_PORT)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build
	$(BIN)/python -m pip install --quiet --no-deps --no-compile --target $(COPY) .
	MYPYPATH=$(COPY) $(BIN)/mypy -p recokit
	PYTHONPATH=$(COPY) $(BIN)/lint-imports --no-cache

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[dev]'
	touch $@
