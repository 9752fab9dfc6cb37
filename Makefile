PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
READY := .venv/.ready
PARALLEL := tests/distributed/test_parallel.py

.PHONY: demo test test-slow test-faults test-parallel gpu-check lint reference figures site install check-install

demo: $(INSTALLED)
	$(BIN)/tercet demo

test: $(READY)
	sh tools/install_chromium.sh $(BIN)/python
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --ignore $(PARALLEL) -m "not faults and not slow"

# These train real checkpoints, compile, start fresh interpreters, or run the manual's examples.
test-slow: $(READY)
	sh tools/install_llama_cpp.sh
	sh tools/install_firefox.sh
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 -m slow

# These kill a run, or fail a write, at one point after another, or run on a device that refuses mistakes.
test-faults: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 -m faults

# These start several processes each, and want the cores to themselves.
test-parallel: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/pytest $(PARALLEL)

# This checks a GPU and its speed, offline. Without a GPU it runs on the CPU, at a small size.
gpu-check: $(READY)
	@$(BIN)/python benchmarks/gpu_check.py

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# This writes the reference of the commands and of the Python interface, from the code.
reference: $(READY)
	$(BIN)/python tools/write_reference.py

# This writes the tables of docs/figures.md and of the READMEs, from benchmarks/records/.
figures: $(READY)
	$(BIN)/python benchmarks/tables.py

# This builds the manual into site/. A broken link, or a page that the navigation lacks, is an error.
site: $(READY)
	$(BIN)/mkdocs build --strict

check-install: $(READY)
	sh tools/check_install.sh wheel

install: $(READY)

# This installs what a user needs: the package, and the libraries of its export formats.
$(INSTALLED): setup.py
	$(PYTHON) -m venv .venv
	sh tools/install_torch.sh $(BIN)/python
	$(BIN)/python -m pip install -e ".[ctranslate2,gguf,onnx]"
	touch $@

# This adds the tools for the tests, the linters and the site.
$(READY): $(INSTALLED)
	$(BIN)/python -m pip install -e ".[dev]"
	touch $@
