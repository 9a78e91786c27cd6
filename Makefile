PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/python -m pytest -q -n 2 --dist worksteal
COMPILED := $(wildcard stochad/*.pyx stochad/*.pxd stochad/*/*.pyx stochad/*/*.pxd stochad/*/*.h)

# Copies the sources to a fresh folder, so that a build there leaves this one alone.
copy_to = rm -rf $1 && mkdir -p $1 && tar -c --exclude='*.so' --exclude=__pycache__ \
	stochad tests bench docs examples conftest.py setup.py pyproject.toml Makefile mkdocs.yml \
	README.md LICENSE | tar -x -C $1

.PHONY: docs figures release-check oldest newest demo test soak asan lint bench clean

demo: .venv/.built
	$(BIN)/python examples/influenza.py

test: .venv/.built .venv/.extra-test
	$(PYTEST)

# Thousands of fresh programs, and studies of estimates' and calibrations' intervals. Not part of CI.
# For sizes, or the seed of an earlier run: make soak SOAK='--seed 7 --programs 500 --compiled 500 --seeds 100 --fits 50'
soak: .venv/.built .venv/.extra-test
	OMP_NUM_THREADS=1 $(BIN)/python -m tests.soak $(SOAK)

# The kernels' tests under AddressSanitizer, on a copy of the package; and the compiler's, whose
# generated C and CUDA are also under UBSan. Needs GCC on Linux. Python does not free everything at exit, so
# leaks are not reported. --capture=sys lets a report through. The flags are part of CC so that the
# probe for OpenMP links with them too. The C compiler itself is spared the preloaded sanitizer.
ASAN_TESTS ?= tests/kernels $(addprefix tests/compile/test_,capture.py derivatives.py fallbacks.py) \
	$(addprefix tests/gpu/test_,agreement.py errors.py launches.py special.py)
UBSAN := -fsanitize=undefined,float-cast-overflow -fno-sanitize-recover=all
asan: .venv/.built .venv/.extra-test
	$(BIN)/python -m pip install --quiet 'setuptools>=77' Cython
	$(call copy_to,build/asan)
	cd build/asan && CC='$(CC) -fsanitize=address -fno-omit-frame-pointer' \
	../../$(BIN)/python setup.py --quiet build_ext --inplace
	cd build/asan && ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 PYTHONMALLOC=malloc \
	CC='env -u LD_PRELOAD $(CC) -fsanitize=address $(UBSAN)' \
	CXX='env -u LD_PRELOAD $(CXX) -fsanitize=address $(UBSAN)' \
	LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so)" \
	../../$(BIN)/python -m pytest -q -n 2 --capture=sys $(ASAN_TESTS)

lint: .venv/.built .venv/.extra-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(BIN):$$PATH" cython-lint stochad
	$(BIN)/mypy

bench: .venv/.built
	$(BIN)/python -m bench

docs: .venv/.extra-docs
	$(BIN)/mkdocs build --strict --site-dir out/site

# Draws the manual's figures again. Needs PyTorch.
figures: .venv/.built .venv/.extra-test .venv/.extra-interop
	$(BIN)/python -m tests.manual docs/calibration.md
	$(BIN)/python examples/torch_rates.py docs/images/training.png

release-check:
	PYTHON=$(PYTHON) .ci/release-check

# The tests with the lowest version that pyproject.toml allows of everything that it names.
oldest:
	$(call copy_to,build/oldest)
	grep -oE '[A-Za-z-]+>=[0-9.]+' pyproject.toml | sed 's/>=/==/' | sort -u > build/oldest/lowest.txt
	echo 'pyparsing<3.3' >> build/oldest/lowest.txt  # Later ones warn about that matplotlib.
	lowest="$(CURDIR)/build/oldest/lowest.txt"; \
	PIP_CONSTRAINT="$$lowest" PIP_BUILD_CONSTRAINT="$$lowest" $(MAKE) -C build/oldest test

# The tests with the newest dependencies, on conda-forge's newest Python or on one of your own:
# make newest NEWEST=python3.14
newest:
	$(call copy_to,build/newest)
ifndef NEWEST
	@command -v micromamba > /dev/null || \
	{ echo "Install micromamba, or name a Python: make newest NEWEST=python3.14"; exit 1; }
	micromamba create --quiet --yes --override-channels --channel conda-forge \
	--prefix "$(CURDIR)/build/newest/conda" python
endif
	$(MAKE) -C build/newest test PYTHON="$(or $(NEWEST),conda/bin/python)"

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
