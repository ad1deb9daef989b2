BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt --editable

# Prefer Python 3.14, which has every extra. Each name is also tried from /, since in this
# directory .python-version makes pyenv hide its other versions.
PRINT_EXECUTABLE := import sys; print(sys.executable) if sys.version_info >= (3, 14) else sys.exit(1)
PYTHON ?= $(shell for name in python3.14 python3 python3.15; do for directory in . /; do \
	(cd $$directory && $$name -c '$(PRINT_EXECUTABLE)') 2>/dev/null && exit; done; done)

# Ray and ONNX Runtime have no build for Python 3.15.
IS_PYTHON_314 = $(filter 3.14.%,$(shell $(BIN)/python --version))
EXTRAS_314 := ,onnx,ray
EXTRAS = dev,lightning,medical,tensorboard$(if $(IS_PYTHON_314),$(EXTRAS_314))

# These run the main commands, the loading of pretrained models, and every method's training step.
FLOOR_TESTS ?= tests/regression/test_network_use.py tests/regression/test_pretrained_models.py \
	tests/unit/training/test_trainer.py

.PHONY: demo test test-slow lint floors gpu bench

demo: .venv/installed-base
	$(BIN)/ganbound demo

# A thread each, since waiting threads would spin on the other process's core.
test: .venv/installed-dev
	$(if $(IS_PYTHON_314),,@echo "Skipping the Ray and ONNX tests: they need Python 3.14 in .venv.")
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal -m "not slow"

test-slow: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal -m slow

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/python tools/check_vocabulary.py src tests benchmarks examples tools
	$(BIN)/mypy
	$(BIN)/lint-imports

# The lowest versions that pyproject.toml allows, in a temporary environment. Downloads PyTorch.
floors: | $(BIN)/uv
	environment=$$(mktemp -d) && trap 'rm -rf "$$environment"' EXIT && \
	$(BIN)/uv venv --quiet --python $(BIN)/python "$$environment" && \
	$(BIN)/uv pip install --python "$$environment" --resolution lowest-direct --no-compile-bytecode \
		--editable . $$(grep '^pytest==' constraints.txt) && \
	OMP_NUM_THREADS=1 "$$environment/bin/pytest" $(FLOOR_TESTS)

# Collecting the other files would import extras that a GPU image may lack.
CUDA_TESTS := tests/integration/test_devices.py tests/integration/test_metric.py \
	tests/unit/training/test_cuda_graphs.py tests/unit/training/test_trainer.py

gpu: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 4 -k cuda -rs $(CUDA_TESTS)
	$(BIN)/python -m benchmarks speed training-step --device cuda
	$(BIN)/python -m benchmarks speed paper-step --device cuda

# The paper's Table 1: make bench DATA=directory [OPTIONS="--scale gpu --device cuda"]
bench: .venv/installed-dev
	$(if $(DATA),,$(error DATA is not set. Run: make bench DATA=directory))
	$(BIN)/python -m benchmarks paper table1 "$(DATA)" $(OPTIONS)

.venv/installed-base: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) ".[$(EXTRAS)]"
	touch $@

$(BIN)/uv: | $(BIN)/python
	$(BIN)/python -m ensurepip >/dev/null
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv

$(BIN)/python:
	"$(or $(PYTHON),$(error Found no Python 3.14 or later. Install one, or pass PYTHON=path))" -m venv .venv
