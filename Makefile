PYTHON ?= python3
BIN := .venv/bin
# Each file goes to one worker, so that its fixtures are built once.
PYTEST := ORT_DISABLE_TELEMETRY=1 OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder
NATIVE := $(shell find csrc tests/kernels/host -name '*.h' -o -name '*.cpp' -o -name '*.cu' -o -name '*.cuh')

# Each half of the install, like the linters, uses one core. So two jobs run at a time, but not within what they start.
MAKEFLAGS += --jobs=2
unexport MAKEFLAGS

.PHONY: demo quick test lint format gpu-check quick-tests all-tests

demo: .venv/installed
	$(BIN)/dhd demo --out demo

quick: lint quick-tests

test: lint all-tests

quick-tests: .venv/installed
	$(PYTEST) -m 'not slow'

all-tests: .venv/installed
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

gpu-check: .venv/requirements.txt
	benchmarks/gpu_check.sh

.venv/installed: .venv/extension .venv/requirements.txt
	touch $@

# Python sources are used in place, so only the extension calls for a new build.
.venv/extension: pyproject.toml CMakeLists.txt csrc/cuda/toolkit.cmake $(filter csrc/%,$(NATIVE)) | $(BIN)/pip
	$(BIN)/pip install --no-deps --editable .
	touch $@

.venv/requirements.txt: pyproject.toml | $(BIN)/pip
	$(BIN)/python -c 'import sys, tomllib; project = tomllib.load(sys.stdin.buffer)["project"]; \
		print(*project["dependencies"], *project["optional-dependencies"]["dev"], sep="\n")' < $< > $@.new
	$(BIN)/pip install --requirement $@.new
	mv $@.new $@

$(BIN)/pip:
	$(PYTHON) -m venv .venv
