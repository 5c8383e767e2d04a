# Every target sets up what it needs, in a virtual environment of its own.
PYTHON ?= python3
VENV ?= .venv
WORKERS ?= auto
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
WITH_VERL := $(addprefix tests/integrations/,verl test_datasets.py test_dumps.py test_pages.py \
	test_trainer_changes.py)
WITH_TRAINERS := $(addprefix tests/integrations/,trl test_stock_recipes.py \
	openrlhf/test_adapter.py)
PAGE := $(BIN)/python -m bench.page
CPP := $(shell find cpp -type f)
TEST_CPP := $(wildcard tests/cpp/*.cpp tests/cpp/*.h)

.PHONY: install-all demo test test-trainers lint format bench bench-files bench-trainers bench-heads \
	bench-plans trainer-changes wheel test-wheel sanitized-build sanitize neon portability \
	compatibility fuzz

demo: $(VENV)/.built
	@$(BIN)/python examples/demo.py

# Tests run side by side, where threads that spin as they wait would take each other's cores.
test test-trainers test-wheel sanitize: export OMP_WAIT_POLICY := passive

test: $(VENV)/.test
	$(BIN)/pytest -q -n $(WORKERS) --maxprocesses 4 --dist loadfile \
		$(addprefix --ignore=,$(WITH_VERL) $(WITH_TRAINERS))

# These tests need nothing from the hub but one tokenizer.
FETCH := from huggingface_hub import hf_hub_download as get; \
	[get("distilbert/distilgpt2", name) for name in ("config.json", "tokenizer.json")]
test-trainers: export HF_HUB_OFFLINE := 1
test-trainers: $(VENV)/.trainers
	$(VERL_PYTEST) -q $(WITH_VERL)
	HF_HUB_OFFLINE=0 $(BIN)/python -c '$(FETCH)'
	$(BIN)/pytest -q $(WITH_TRAINERS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/clang-format --dry-run --Werror $(CPP) $(TEST_CPP)
	$(BIN)/mypy
	tools/check-symbols build/dev
	$(PAGE) --check

format: $(VENV)/.dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(CPP) $(TEST_CPP)

# `make bench ROWS="k1 or ppo"` runs some rows, and leaves the docs alone.
bench: $(VENV)/.dev $(VENV)/.trainers
	$(VERL_PYTEST) -q --disable-warnings bench $(if $(ROWS),-k "$(ROWS)",--publish)
	$(PAGE)

# `make bench-files ANSWERS="folder..."` also grades the labelled answers there, beside math-verify.
bench-files: $(VENV)/.dev
	$(BIN)/python -m bench.files $(if $(ANSWERS),--publish $(firstword $(ANSWERS)))
	$(BIN)/python -m bench.grading $(if $(ANSWERS),--publish $(ANSWERS))
	$(BIN)/python -m bench.runs --publish
	$(PAGE)

bench-trainers: $(VENV)/.dev $(VENV)/.trainers
	OMP_NUM_THREADS=1 $(VERL_PYTHON) -m bench.trainers --publish
	$(PAGE)

bench-plans: $(VENV)/.dev $(VENV)/.trainers
	$(VERL_PYTHON) -m bench.plans --publish

bench-heads: $(VENV)/.dev $(VENV)/.trainers
	$(BIN)/python -m bench.heads --publish
	$(BIN)/python -m bench.trl_step --publish
	$(PAGE)

# `make trainer-changes VERSION=0.9.0` shows how that release of verl differs from the tested one.
TRAINER ?= verl
trainer-changes: $(VENV)/.trainers
	$(VERL_PYTHON) -m tools.trainer_changes $(TRAINER) $(VERSION)

# The wheel takes the objects that are already compiled, so it is not built from the sdist.
wheel: $(VENV)/.wheel-tools
	rm -rf dist build/unrepaired
	MAKEFLAGS= $(BIN)/python -m build --sdist --wheel --no-isolation -Cbuild-dir=build/dev \
		--outdir build/unrepaired
	$(BIN)/auditwheel repair --wheel-dir dist build/unrepaired/*.whl
	mv build/unrepaired/*.tar.gz dist

test-wheel: wheel $(VENV)/.test
	tools/test-wheel dist/*.whl dist/*.tar.gz

sanitized-build: $(VENV)/.built
	tools/sanitized -c pass

# The kernels' own tests, and those that reach other C++: of tensors, gradients, padding and threads.
SANITIZED := @tests/kernels.txt $(addprefix tests/,_call _export _ragged test_ragged.py \
	test_grading_overlong.py $(addprefix _torch/test_,autograd.py tensors.py turn_gradients.py))
sanitize: $(VENV)/.test
	tools/sanitized -m pytest -q $(SANITIZED) -k "not (leak or compile or two_to_the_31)"

neon:
	tools/compile-neon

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

# All that the checks need, one pip at a time.
install-all: $(VENV)/.built
	$(MAKE) --jobs=1 $(VENV)/.trainers $(VENV)/.dev $(VENV)/.wheel-tools
