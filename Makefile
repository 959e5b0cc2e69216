# Every target creates .venv and installs what it needs. ARGS goes to pytest or the benchmarks.
PYTHON ?= python3
VENV ?= .venv
ARGS ?=
FUZZ_EXAMPLES ?= 100000
WORKERS ?= auto

PY := $(VENV)/bin/python
PIP := $(PY) -m pip install --quiet
PYTEST := $(PY) -m pytest --numprocesses $(WORKERS) --dist worksteal
CORE_SOURCES := setup.py $(shell find src/_C -type f ! -name '*.pyc')

.DEFAULT_GOAL := help
.PHONY: help core demo test test-gc parity fuzz fuzz-numpy sanitize sanitize-native lint stubs \
	docs bench bench-all dist dist-check dist-check-all matrix test-aarch64 clean

help:  ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  %-16s %s\n", $$1, $$2}' Makefile

core: $(VENV)/.core  ## Compile the core in place and make it importable in .venv

demo: core $(VENV)/.group-demo  ## Fit the predator-prey model and save a plot
	$(PY) examples/predator_prey.py --plot build/predator_prey.png

test: core $(VENV)/.test-tools  ## Run the tests that need no PyTorch
	$(PYTEST) $(ARGS)

test-gc: core $(VENV)/.test-tools  ## Run them with the cycle collector's threshold at 1
	$(PYTEST) --gc-stress $(ARGS)

parity: core $(VENV)/.test-tools $(VENV)/.libraries  ## Compare with PyTorch
	$(PYTEST) tests/parity $(ARGS)

fuzz-numpy: core $(VENV)/.test-tools  ## Check FUZZ_EXAMPLES random NumPy programs
	PYAUTOGRAD_FUZZ_EXAMPLES=$(FUZZ_EXAMPLES) $(PYTEST) tests/numpy/test_programs.py $(ARGS)

fuzz: fuzz-numpy $(VENV)/.group-parity  ## Those, and as many random programs on tensors
	PYAUTOGRAD_FUZZ_EXAMPLES=$(FUZZ_EXAMPLES) $(PYTEST) \
		tests/trust/test_programs.py tests/parity/test_programs.py $(ARGS)

# Python itself is not instrumented, so the ASan runtime is preloaded, with the C++ runtime whose
# exceptions it intercepts. Leaks are left to the tests: Python frees little at exit.
# The tests of MemoryError ask for too much on purpose, thousands of times; ASan remarks on each.
sanitize: SHELL := bash
sanitize: $(VENV)/.group-build $(VENV)/.test-tools  ## Run the tests under ASan and UBSan (GCC)
	rm -rf build/sanitize/lib/pyautograd
	PYAUTOGRAD_SANITIZE=1 $(PY) setup.py --quiet build \
		--build-base build/sanitize --build-lib build/sanitize/lib
	LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so.6)" \
	ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
	UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1 \
	PYTHONMALLOC=malloc PYTHONPATH=$(CURDIR)/build/sanitize/lib \
		$(PYTEST) --capture=sys $(addprefix --ignore=tests/,$(UNSANITIZED)) $(ARGS) \
		2> >(grep --line-buffered -v 'WARNING: AddressSanitizer failed to allocate' >&2)

# These reach native code only by paths that the other tests take too, or repeat one path many times.
sanitize-native: UNSANITIZED := test_docs.py compat compatibility dask nn onnx optim optimize \
	project scipy testing viz autograd/test_functional.py autograd/test_gradcheck.py \
	compiler/test_captured_operators.py compiler/test_random_graphs.py \
	derivatives/test_sparse.py numpy/test_calls.py numpy/test_edges.py \
	numpy/test_namespace_sweep.py serialization/test_files.py trust/test_leaks.py
sanitize-native: sanitize  ## The same for the tests that reach native code in new ways

lint: core $(VENV)/.group-lint  ## Check style, layers and types
	$(PY) -m ruff check
	$(PY) -m ruff format --check
	PATH="$(abspath $(VENV))/bin:$$PATH" \
		cython-lint $$(find src/_C examples -name '*.pyx' -o -name '*.pxd' -o -name '*.pxi')
	$(VENV)/bin/lint-imports --no-cache --no-logo
	$(PY) -m pytest --quiet tests/project/test_layers.py
	$(PY) -m mypy
	$(PY) tools/make_stubs.py --check
	$(PY) -m mypy.stubtest --mypy-config-file pyproject.toml \
		--allowlist tools/stubtest_allowlist.txt pyautograd

stubs: core $(VENV)/.group-lint  ## Rewrite the generated stubs after changing an operator
	$(PY) tools/make_stubs.py

docs: core $(VENV)/.group-docs  ## Build the manual as a site, in build/site
	$(PY) -m mkdocs build --strict

bench: core $(VENV)/.group-demo  ## Time the workloads beside whichever peers are installed
	$(PY) -m benchmarks $(ARGS)

bench-all: core $(VENV)/.libraries $(VENV)/.group-peers  ## Install the peers and run every suite
	$(PY) -m benchmarks all $(ARGS)

dist: $(VENV)/.group-dist  ## Build an sdist, and a wheel from it, in dist/
	rm -rf dist
	$(PY) -m build --quiet
ifeq ($(shell uname),Linux)
	PATH="$(abspath $(VENV))/bin:$$PATH" auditwheel repair --strip --wheel-dir dist dist/*.whl
	rm dist/*-linux_*.whl
endif

dist-check: dist  ## Run the demo from that wheel in a clean environment
	tools/check_install.sh $(PYTHON) $(CURDIR)/dist/*.whl

dist-check-all: dist-check  ## Also from the sdist and from a git URL
	tools/check_install.sh $(PYTHON) $(CURDIR)/dist/*.tar.gz
	tools/check_install.sh $(PYTHON) git+file://$(CURDIR)

matrix: $(VENV)/.group-dist  ## Test wheels on every Python, with Clang, and on the oldest NumPy
	rm -rf build/matrix
	$(PY) -m build --quiet --sdist --outdir build/matrix
	tools/test_matrix.sh build/matrix/*.tar.gz $(ARGS)

test-aarch64: $(VENV)/.group-build  ## Cross-build for AArch64, and test that under qemu-user
	tools/test_aarch64.sh $(PY) $(ARGS)

clean:  ## Remove build products, keeping .venv
	rm -rf build dist src/*.egg-info src/pyautograd/_C $(VENV)/.core

$(VENV)/.created:
	$(PYTHON) -m venv $(VENV)
	$(PIP) 'pip>=25.1'
	touch $@

.PRECIOUS: $(VENV)/.group-%
$(VENV)/.group-%: pyproject.toml $(VENV)/.created
	$(PIP) --group $*
	touch $@

# torchdiffeq runs on pyautograd in the tests, so it must not bring PyTorch with it.
$(VENV)/.test-tools: $(VENV)/.group-test
	$(PIP) --no-deps torchdiffeq
	touch $@

# Without --no-deps, one of these could replace the pinned PyTorch.
$(VENV)/.libraries: $(VENV)/.test-tools $(VENV)/.group-parity
	$(PIP) --group library-needs
	$(PIP) --no-deps --group libraries
	touch $@

# A path file stands in for `pip install -e`, which would recompile everything each time.
# With WHEEL, a wheel built from these sources, the core is taken from it instead of compiled.
$(VENV)/.core: $(CORE_SOURCES) $(VENV)/.group-build
ifdef WHEEL
	rm -rf build/wheel
	$(PY) -m zipfile --extract $(WHEEL) build/wheel
	cp -R build/wheel/pyautograd/_C src/pyautograd/
else
	$(PY) setup.py --quiet build_ext --inplace
endif
	echo "$(CURDIR)/src" > "$$($(PY) -c 'import site; print(site.getsitepackages()[0])')/pyautograd.pth"
	touch $@
