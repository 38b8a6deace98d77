SET ?= demo
PREDICTIONS ?= $(if $(filter demo,$(SET)),demo,gold)
TRIALS ?= 1
BIN := .venv/bin
UV := $(shell command -v uv 2>/dev/null || echo $(BIN)/uv)

.PHONY: eval test lint lock engine

eval: .venv/.run engine
	@$(BIN)/harness eval --set '$(SET)' $(foreach file,$(PREDICTIONS),--predictions '$(file)') --repeat '$(TRIALS)' \
		$(if $(WORKERS),--workers '$(WORKERS)') $(if $(OUT),--out '$(OUT)') $(ARGS)

test: .venv/.dev engine
	$(BIN)/pytest $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lock: $(BIN)/python
	$(UV) pip compile -q pyproject.toml --all-extras --group dev --universal --python-version 3.11 \
		--no-annotate --no-header -o requirements.lock

engine: .venv/.run
	@PYTHON=$(BIN)/python scripts/ensure_engine.sh $(if $(filter demo,$(SET)),--base)

$(BIN)/python:
	@if command -v uv >/dev/null; then uv venv -q --python '>=3.11' .venv; \
	else python3 -m venv .venv && $(BIN)/pip install -q uv; fi

.venv/.run: pyproject.toml requirements.lock | $(BIN)/python
	$(UV) pip install -q --python $(BIN)/python -c requirements.lock -e .
	@touch $@

.venv/.dev: pyproject.toml requirements.lock | $(BIN)/python
	$(UV) pip install -q --python $(BIN)/python -c requirements.lock -e '.[mini,ray]' --group dev
	@touch $@ .venv/.run
