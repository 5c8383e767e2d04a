# Every target sets up what it needs, in a virtual environment of its own.
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)
export HF_HUB_DISABLE_TELEMETRY := 1

# Most modules of torch and the trainers are never imported, so each is compiled on its first
# import, and kept.
unexport PYTHONDONTWRITEBYTECODE
PIP := $(BIN)/pip install --quiet --no-compile
BUILD := $(PIP) --no-build-isolation -Cbuild-dir=build/dev
# verl needs an older transformers than the other trainers.
VERL_PYTHON := $(abspath $(VENV))/verl/bin/python
# The newer huggingface_hub names a pytest plugin that the older one lacks.
VERL_PYTEST := PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 $(VERL_PYTHON) -m pytest
WITHOUT_VERL := tests/integrations/test_trl.py tests/integrations/openrlhf/test_adapter.py
CPP := $(shell find cpp -type f)

.PHONY: demo test test-trainers lint format bench bench-files bench-trainers trainer-changes wheel \
	test-wheel sanitize portability compatibility fuzz

demo: $(VENV)/.built
	@$(BIN)/rlhf-kernels shape examples/sentiment.jsonl --beta 0.1 --kl-target 0.2

test: $(VENV)/.test
	$(BIN)/pytest -q --ignore=tests/trainers

test-trainers: $(VENV)/.trainers
	$(VERL_PYTEST) -q tests/trainers $(WITHOUT_VERL:%=--ignore=%)
	$(BIN)/pytest -q $(WITHOUT_VERL)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/clang-format --dry-run --Werror $(CPP) tests/native/*.cpp tests/native/*.h
	$(BIN)/mypy
	tools/check-symbols build/dev

format: $(VENV)/.dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(CPP) tests/native/*.cpp tests/native/*.h

# `make bench ROWS="k1 or ppo"` runs some rows, and leaves the docs alone.
bench: $(VENV)/.dev $(VENV)/.trainers
	$(VERL_PYTEST) -q --disable-warnings bench $(if $(ROWS),-k "$(ROWS)",--publish)

# `make bench-files ANSWERS=folder` also grades the labelled answers there, beside math-verify.
bench-files: $(VENV)/.dev
	$(BIN)/python -m bench.files $(ANSWERS)
	$(BIN)/python -m tests.support.runs
	$(BIN)/python -m bench.grading $(ANSWERS)

bench-trainers: $(VENV)/.dev $(VENV)/.trainers
	OMP_NUM_THREADS=1 $(VERL_PYTHON) -m bench.trainers

# `make trainer-changes VERSION=0.9.0` shows how that release of verl differs from the tested one.
TRAINER ?= verl
trainer-changes: $(VENV)/.trainers
	$(VERL_PYTHON) -m tools.trainer_changes $(TRAINER) $(VERSION)

# The wheel takes the objects that are already compiled, so it is not built from the sdist.
wheel: $(VENV)/.wheel-tools
	rm -rf dist build/unrepaired
	$(BIN)/python -m build --sdist --wheel --no-isolation -Cbuild-dir=build/dev --outdir build/unrepaired
	$(BIN)/auditwheel repair --wheel-dir dist build/unrepaired/*.whl
	mv build/unrepaired/*.tar.gz dist

test-wheel: wheel $(VENV)/.test
	tools/test-wheel dist/*.whl dist/*.tar.gz

# Leaves out the tests that reach no C++ of the extension that the others do not.
UNSANITIZED := trainers native grading files test_alarms.py test_examples.py test_docs.py \
	test_distributed.py test_docstrings.py test_types.py tensors/test_compilers.py
sanitize: $(VENV)/.test
	tools/sanitized -m pytest -q $(UNSANITIZED:%=--ignore=tests/%)

fuzz: $(VENV)/.test
	$(PIP) atheris
	tools/fuzz 600

portability: $(VENV)/.test
	tools/test-emulated

compatibility: $(VENV)/.venv
	tools/test-installs

$(VENV)/.venv: requirements/build.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(PIP) "pip>=23.1"
	$(PIP) -r requirements/build.txt
	touch $@

$(VENV)/.built: $(VENV)/.venv pyproject.toml CMakeLists.txt $(CPP)
	$(BUILD) --editable .
	touch $@

$(VENV)/.test: $(VENV)/.built requirements/test.txt
	$(PIP) torch==2.13.0
	$(BUILD) -r requirements/test.txt --editable ".[all]"
	touch $@

SITE := import sysconfig; print(sysconfig.get_path("platlib"))
# Their own pins would pull in GPU stacks.
$(VENV)/.trainers: $(VENV)/.test requirements/trainers.txt requirements/verl.txt
	$(PIP) -r requirements/trainers.txt
	$(PIP) --no-deps verl==0.9.1 openrlhf==0.11.2
	$(BIN)/python -m venv --clear --without-pip $(VENV)/verl
	echo "import site; site.addsitedir('$$($(BIN)/python -c '$(SITE)')')" \
		>"$$($(VERL_PYTHON) -c '$(SITE)')/borrowed.pth"
	$(VERL_PYTHON) -m pip install --quiet --no-compile --no-warn-conflicts -r requirements/verl.txt
	touch $@

$(VENV)/.wheel-tools: $(VENV)/.venv
	$(PIP) auditwheel build patchelf
	touch $@

$(VENV)/.dev: $(VENV)/.test requirements/dev.txt
	$(PIP) -r requirements/dev.txt
	touch $@
