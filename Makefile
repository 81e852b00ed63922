PYTHON ?= python3
VENV ?= .venv
BENCH_VENV ?= .venv-bench

.PHONY: demo test lint bench

demo: $(VENV)/installed
	$(VENV)/bin/python examples/demo.py

test: $(VENV)/installed
	$(VENV)/bin/python -m pytest

lint: $(VENV)/installed
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

# An editable install has no bytecode, which an ordinary one has and start-up times depend on.
# Every benchmark runs even if an earlier one misses a target.
bench: $(BENCH_VENV)/installed
	$(BENCH_VENV)/bin/python -m compileall -q src
	status=0; for name in latency reducers simulator throughput; do \
		$(BENCH_VENV)/bin/python benchmarks/$$name.py || status=1; \
	done; exit $$status

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet --editable '.[dev]'
	touch $@

# The peers are large, so they have an environment of their own.
$(BENCH_VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(BENCH_VENV)
	$(BENCH_VENV)/bin/python -m pip install --quiet --editable '.[bench]'
	touch $@
