SET ?= demo
PREDICTIONS ?= $(if $(filter demo,$(SET)),demo,gold)
TRIALS ?= 1
TESTS ?= tests/sandbox tests/images tests/grading/phases/test_savings.py tests/grading/test_blame.py
BIN := .venv/bin
PYTEST := $(BIN)/pytest -q -n 3 --dist worksteal
UV := $(shell command -v uv 2>/dev/null || echo $(BIN)/uv)
# uv compiles nothing, and many CI images set this: every command would then compile every library again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: eval nightly perf test test-all test-containerd test-wheel lint docs lock engine

eval: .venv/.run engine
	@$(BIN)/harness eval --set '$(SET)' $(foreach file,$(PREDICTIONS),--predictions '$(file)') --repeat '$(TRIALS)' \
		$(if $(WORKERS),--workers '$(WORKERS)') $(if $(OUT),--out '$(OUT)') $(ARGS)

nightly: $(if $(CONFIG),.venv/.agents) engine
	@$(BIN)/harness bench '$(or $(CONFIG),demo)' $(if $(WORKSPACE),--workspace '$(WORKSPACE)') \
		$(if $(WORKERS),--workers '$(WORKERS)') $(ARGS)

perf: .venv/.dev engine
	$(BIN)/python -m benchmarks.perf '$(SET)' $(if $(WORKERS),--workers '$(WORKERS)') $(ARGS)

test: .venv/.dev engine
	$(PYTEST) -m 'not slow' $(ARGS)

test-all: .venv/.dev engine
	$(PYTEST) $(ARGS)

test-containerd: .venv/.dev engine
	COPY_IMAGES=$$($(BIN)/python -m tests.base_image) scripts/with_containerd_store.sh \
		$(PYTEST) -k 'not podman and not apptainer' $(TESTS) $(ARGS)

test-wheel: .venv/.run engine
	UV='$(UV)' scripts/check_wheel.sh

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/deptry --no-ansi harness

docs: .venv/.run
	$(BIN)/python scripts/make_docs.py

lock: $(BIN)/python
	$(UV) pip compile -q pyproject.toml --all-extras --group dev --universal --python-version 3.11 \
		--no-annotate --no-header -o requirements.lock
	printf 'gradio\n' > .venv/excluded.txt
	echo openenv==0.10.0 | $(UV) pip compile -q - --excludes .venv/excluded.txt --universal --python-version 3.11 \
		--no-annotate --no-header -o tests/openenv.lock
	printf '%s\n' datasets mlflow mlflow-skinny > .venv/excluded.txt
	printf '%s\n' nemo-gym==0.7.0 pandas | $(UV) pip compile -q - --excludes .venv/excluded.txt --universal \
		--python-version 3.13.14 --no-annotate --no-header -o tests/nemo-gym.lock

engine: .venv/.run
	@PYTHON=$(BIN)/python scripts/ensure_engine.sh $(if $(filter demo,$(SET)),--base)

$(BIN)/python:
	@if command -v uv >/dev/null; then uv venv -q --seed --python '>=3.11' .venv; \
	else python3 -m venv .venv && $(BIN)/pip install -q uv; fi

.venv/.run: pyproject.toml requirements.lock | $(BIN)/python
	$(UV) pip install -q --python $(BIN)/python -c requirements.lock -e .
	@touch $@

.venv/.agents: pyproject.toml requirements.lock | $(BIN)/python
	$(UV) pip install -q --python $(BIN)/python -c requirements.lock -e '.[mini]'
	@touch $@

.venv/.dev: pyproject.toml requirements.lock tests/openenv.lock | $(BIN)/python
	$(UV) pip install -q --python $(BIN)/python -c requirements.lock -e '.[mini,plots,ray,server]' --group dev
	@# Only for its validator of trajectories, which needs none of its dependencies.
	$(UV) pip install -q --python $(BIN)/python --python-version 3.12 --no-deps --target .venv/harbor harbor==0.26.0
	@# OpenEnv's client, apart from our own packages.
	$(UV) venv -q --allow-existing --python $(BIN)/python .venv/openenv
	$(UV) pip sync -q --python .venv/openenv/bin/python tests/openenv.lock
	@touch $@ .venv/.run .venv/.agents

# NeMo Gym needs a newer Python than we do. Without micromamba, uv finds or fetches one.
.venv/nemo-gym/.done: tests/nemo-gym.lock | $(BIN)/python
	rm -rf $(@D)
	if command -v micromamba >/dev/null; then \
		micromamba create -qy -p '$(abspath $(@D))' --override-channels -c conda-forge 'python>=3.13.14,<3.14'; \
	else $(UV) venv -q --python '>=3.13.14,<3.14' $(@D); fi
	$(UV) pip sync -q --python $(@D)/bin/python tests/nemo-gym.lock
	@touch $@
