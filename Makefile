# Every target sets up what it needs: uv in .uv, then the locked dependencies in .venv.
PYTHON ?= python3
UV := .uv/bin/uv
BIN := .venv/bin
READY := .venv/.ready
# Every simulator starts a Python of its own, which would otherwise compile the source again.
unexport PYTHONDONTWRITEBYTECODE
BITSTREAMS := fpga-icebreaker fpga-icebreaker-networks fpga-ulx3s fpga-ulx3s-networks

.PHONY: demo test test-slow test-slow-code test-slow-docs test-install verify formal soak soak-graphs mutate fuzz lint bench soc fpga fpga-icebreaker fpga-icebreaker-networks fpga-ulx3s fpga-ulx3s-networks fpga-second-seed docs site signoff clean

demo: $(READY)
	$(BIN)/systolica run 64x64x64

test: $(READY)
	$(BIN)/pytest -n auto

test-slow: test-slow-code test-slow-docs

test-slow-code: $(READY)
	$(BIN)/pytest -n auto -m slow --ignore tests/docs

test-slow-docs: $(READY)
	$(BIN)/pytest -n auto -m slow tests/docs

test-install: $(READY)
	$(BIN)/pytest -n auto --dist loadgroup -m install tests/test_install.py

# Only Icarus finds X, and `make test` has time for just a few of the regression's tests in it.
verify: $(READY)
	$(BIN)/systolica verify --sim icarus --config tests/host/verify/small.toml

formal: $(READY)
	$(BIN)/pytest -n auto -m formal -v

soak: $(READY)
	$(BIN)/python tools/soak.py

soak-graphs: $(READY)
	$(BIN)/python tools/graphs.py --every-operator
	$(BIN)/python tools/graphs.py --backend verilator --graphs 100 --seed 2000

mutate: $(READY)
	$(BIN)/python tools/mutate.py

fuzz: $(READY)
	$(BIN)/python tools/fuzz.py

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# LAYERS=DIR adds a folder of SCALE-Sim's layer lists, MODELS=DIR one of MLPerf Tiny's models,
# IMPORTS=DIR one of the others in docs/networks.md, and CELLS=DIR one with sky130's library.
# BESIDE=DIR compares speeds with another checkout, and TORCH=PYTHON the transformers' float
# reference with the `transformers` package in that Python.
# A missed target fails this, once all have run. `make bench-gemm` runs one.
BENCHMARKS := simulation gemm bandwidth analysis variants areas logic attention language boards links
BENCHMARKS += $(if $(LAYERS),networks explore) $(if $(MODELS),models) $(if $(IMPORTS),imports page)
BENCHMARKS += $(if $(CELLS),cells)
bench: $(READY)
	$(MAKE) --keep-going --jobs=1 --no-print-directory $(BENCHMARKS:%=bench-%)

DATA :=
KEYWORD_SPOTTER = $(if $(MODELS),"$(MODELS)/kws_ref_model.tflite")
bench-analysis: DATA = $(KEYWORD_SPOTTER)
bench-cells: DATA = "$(CELLS)"
bench-simulation: DATA = $(if $(BESIDE),"$(BESIDE)")
bench-networks bench-explore: DATA = "$(LAYERS)"
bench-models: DATA = "$(MODELS)"
bench-boards: DATA = $(if $(MODELS),--models "$(MODELS)")
bench-links: DATA = $(if $(MODELS),"$(MODELS)")
bench-language: DATA = $(if $(TORCH),--torch "$(TORCH)")
bench-imports: DATA = "$(IMPORTS)"
bench-page: DATA = "$(IMPORTS)/tf2_mobilenet_v2_1.0_224_ptq.tflite"
bench-%: $(READY)
	$(BIN)/python benchmarks/$*.py $(DATA)

# MODEL=FILE runs a model of your own, and MODELS=DIR the keyword spotter in that folder.
# A small array simulates faster, and a .sy file has its own.
OPTIONS ?= $(if $(filter %.sy,$(MODEL)),,--set rows=8 --set cols=8)
soc: $(READY)
	$(BIN)/systolica soc $(if $(MODEL),"$$MODEL",$(KEYWORD_SPOTTER)) $(OPTIONS)

fpga: $(BITSTREAMS)

$(BITSTREAMS): fpga-%: $(READY)
	$(BIN)/systolica build $(firstword $(subst -, ,$*)) --config $* -o build/$*

# This preset has little margin. Its own seed is 1, so with this, two of three meet its clock.
fpga-second-seed: $(READY)
	$(BIN)/systolica build ulx3s --config ulx3s-networks -o build/second-seed --seed 3

# It takes the folders that `bench` does, and SCHEDULER=ADDRESS for a Dask cluster.
signoff: $(READY)
	$(BIN)/python tools/signoff.py $(if $(SCHEDULER),--scheduler "$$SCHEDULER")

docs: $(READY)
	$(BIN)/python -m systolica_hw.export.reference docs
	$(BIN)/python tools/operator_tables.py docs

# The manual as a site, in build/site. A broken link, or a page that mkdocs.yml lacks, fails this.
site: $(READY)
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict

clean:
	rm -rf .uv .venv build dist

$(UV):
	$(PYTHON) -m venv .uv
	.uv/bin/pip install --quiet 'uv>=0.13,<0.14'

$(READY): pyproject.toml uv.lock | $(UV)
	$(UV) sync --locked --compile-bytecode --python .uv/bin/python
	touch $@
