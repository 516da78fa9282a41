# Every target sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin

# A checkout builds for this machine's GPUs only, or without one for the RTX 3090.
DETECTED_GPUS := $(sort $(shell nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null | grep -E '^[0-9]+\.[0-9]$$'))
export TORCH_CUDA_ARCH_LIST ?= $(or $(DETECTED_GPUS),8.6)

.PHONY: demo test test-slow lint format build bench report gpu-check

demo: build
	$(BIN)/toothops demo -o demo

test: build
	$(BIN)/pytest

test-slow: build
	$(BIN)/pytest -m slow

NATIVE = $(shell git ls-files '*.h' '*.cpp' '*.cu' '*.cuh')

lint: .venv/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/clang-format --dry-run --Werror $(NATIVE)

format: .venv/lint
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(NATIVE)

bench: build .venv/peers
	$(BIN)/pytest benchmarks -q --benchmark-quiet --results benchmarks/results/cpu.json
	$(BIN)/python -m benchmarks.report

report: build
	$(BIN)/python -m benchmarks.report

# Offline: it uses the Python that it is given, and installs nothing.
gpu-check:
	$(PYTHON) -m benchmarks.gpu_check $(ARGS)

build: .venv/installed
	$(BIN)/python setup.py -q build_ext --inplace

.venv/torch:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q torch==2.13.0 "setuptools>=77" pybind11 ninja
	touch $@

.venv/installed: pyproject.toml | .venv/torch
	$(BIN)/pip install -q --no-build-isolation -e ".[test]"
	touch $@

.venv/lint .venv/peers: .venv/installed
	$(BIN)/pip install -q --no-build-isolation -e ".[$(@F)]"
	touch $@
