PYTHON ?= python3
BIN := .venv/bin
# Each file goes to one worker, so that its fixtures are built once.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder
NATIVE := $(shell find csrc tests/kernels/host -name '*.h' -o -name '*.cpp' -o -name '*.cu' -o -name '*.cuh')

.PHONY: demo quick test lint format

demo: .venv/installed
	$(BIN)/dhd demo --out demo

quick: lint
	$(PYTEST) -m 'not slow'

test: lint
	$(PYTEST)

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/clang-format --dry-run --Werror $(NATIVE)
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy

format: .venv/installed
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	$(BIN)/clang-format -i $(NATIVE)

# Python sources are used in place, so only the extension and the dependencies call for a new install.
.venv/installed: pyproject.toml CMakeLists.txt csrc/cuda/toolkit.cmake $(filter csrc/%,$(NATIVE))
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --editable '.[dev]'
	touch $@
