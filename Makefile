PYTHON ?= python3
VENV ?= .venv
BENCH_VENV ?= .venv-bench
DOCS_VENV ?= .venv-docs
# Tests skip the devices whose extras are left out. .ci/run names them all.
EXTRAS ?= dev
INSTALLED = $(VENV)/installed-$(EXTRAS)

# `make fuzz MINUTES=0 DEVICES=sim SEED=12` runs the one case sim:12.
MINUTES ?= 5
SEED ?= 0
DEVICES ?= cpu sim

# `make diff` compares the working tree with this commit.
BASE ?= HEAD

PYTEST = $(VENV)/bin/python -m pytest --numprocesses auto --maxprocesses 8 --dist worksteal

.PHONY: demo test test-matrix fuzz diff lint docs bench gpu

demo: $(INSTALLED)
	$(VENV)/bin/python examples/demo.py

test: $(INSTALLED)
	$(PYTEST) -m 'not matrix'

# The other devices and array libraries.
test-matrix: $(INSTALLED)
	$(PYTEST) -m matrix

fuzz: $(INSTALLED)
	PYTHONPATH=tests $(VENV)/bin/python -m fuzz --minutes $(MINUTES) --seed $(SEED) --devices $(DEVICES)
	PYTHONPATH=tests $(VENV)/bin/python -m fuzz.test_python_programs --minutes $(MINUTES) --seed $(SEED)

diff: $(INSTALLED)
	$(VENV)/bin/python tools/kernel_diff.py $(BASE)

lint: $(INSTALLED)
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports --no-cache --no-logo

# A broken link or anchor fails it.
docs: $(DOCS_VENV)/installed
	$(DOCS_VENV)/bin/mkdocs build

# An editable install has no bytecode, which an ordinary one has and start-up times depend on.
# Every benchmark runs even if an earlier one misses a target.
bench: $(BENCH_VENV)/installed
	$(BENCH_VENV)/bin/python -m compileall -q src
	status=0; for name in latency reducers simulator throughput analyses groups order windows \
		unchanged ordinary libraries own_meaning_torch own_meaning_xarray own_meaning_pandas \
		cliffs accuracy; do \
		$(BENCH_VENV)/bin/python benchmarks/$$name.py || status=1; \
	done; exit $$status

# For a machine with an NVIDIA GPU. It installs nothing, and runs the checkout with $(PYTHON).
gpu:
	$(PYTHON) benchmarks/gpu_all.py

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet --editable '.[$(EXTRAS)]'
	touch $@

# The peers are large, so they have an environment of their own.
$(BENCH_VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(BENCH_VENV)
	$(BENCH_VENV)/bin/python -m pip install --quiet --editable '.[bench]'
	touch $@

$(DOCS_VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(DOCS_VENV)
	$(DOCS_VENV)/bin/python -m pip install --quiet --editable '.[docs]'
	touch $@
