PYTHON ?= python3
DATA ?= ../shared/data
BIN := .venv/bin

.PHONY: demo test bench

demo: .venv/demo-ready
	$(BIN)/semcache demo

test: .venv/test-ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/semcache download --multilingual
	$(BIN)/pytest -q -n 2

bench: .venv/test-ready .venv-peers/ready
	$(BIN)/python -m benchmarks.speed --data $(DATA) --peers .venv-peers/bin/python

.venv/pip-ready:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q "pip>=25.1"
	touch $@

.venv/demo-ready: .venv/pip-ready pyproject.toml
	$(BIN)/python -m pip install -q -e ".[demo]"
	touch $@

.venv/test-ready: .venv/pip-ready pyproject.toml
	$(BIN)/python -m pip install -q -e ".[all]" --group dev
	touch $@

# The peers get an environment of their own: they bring torch, and GPTCache runs pip by itself.
.venv-peers/ready: benchmarks/peers.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install -q -r benchmarks/peers.txt -e .
	touch $@
