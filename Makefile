PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint bench pins

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[sp500,tensorboard,minari,dev]'
	touch $@

demo: install
	$(BIN)/ragirl sweep quickstart --out runs/quickstart

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[bench]'
	$(BIN)/python benchmarks/throughput.py

# Pin what is installed now. A local suffix such as +cpu names one build, so it is dropped.
# soupsieve is left free: its newest release needs Python 3.11.5, and Debian 12 has 3.11.2.
pins:
	echo '# The versions that the tests and the published figures ran on. `make pins` rewrites this.' > constraints.txt
	$(BIN)/pip freeze --exclude-editable --exclude soupsieve | sed 's/+.*//' >> constraints.txt
