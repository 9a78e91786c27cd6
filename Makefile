PYTHON ?= python3
BIN := .venv/bin
COMPILED := $(wildcard stochad/*.pyx stochad/*.pxd stochad/_kernels/*.pyx stochad/_kernels/*.pxd \
	stochad/_kernels/*.h)

.PHONY: demo test lint bench clean

demo: .venv/.built
	$(BIN)/python examples/influenza.py

test: .venv/.built .venv/.extra-test
	$(BIN)/python -m pytest -q

lint: .venv/.built .venv/.extra-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint stochad
	$(BIN)/mypy

bench: .venv/.built
	$(BIN)/python -m bench

clean:
	rm -rf .venv build out *.egg-info
	find stochad -name '*.so' -delete

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.built: pyproject.toml setup.py $(COMPILED) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[plot]'
	touch $@

# Installs one extra's requirements, without compiling the package again.
.venv/.extra-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -c "import tomllib; project = tomllib.load(open('pyproject.toml', 'rb'))['project']; \
	print(*project['optional-dependencies']['$*'], sep='\n')" > $@.txt
	$(BIN)/python -m pip install --quiet --requirement $@.txt
	touch $@
