PYTHON ?= python3
BIN := .venv/bin
# The frameworks that judge us live apart. conda-forge has a torch without CUDA's gigabytes.
REAL := .tools/real
# For each format, in `make mutate` and `make fuzz`.
COUNT ?= 20000
SECONDS ?= 600
# For each rule, in `make differential`.
DRAWS ?= 200
FLATC_VERSION := 25.12.19
# A flatc on PATH serves if it is the right version. Otherwise conda-forge's is installed in .tools.
FLATC ?= $(shell flatc --version 2>/dev/null | grep -q ' $(FLATC_VERSION)$$' && command -v flatc || echo .tools/flatc/bin/flatc)

.PHONY: demo test test-real test-oldest test-newest differential sweep lint flatc generate check-generated bench mutate fuzz clean

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml setup.py | $(BIN)/python
	$(BIN)/pip install --quiet -e .
	@touch $@

.venv/installed-%: pyproject.toml setup.py | $(BIN)/python
	$(BIN)/pip install --quiet -e '.[$*]'
	@touch $@

.tools/flatc/bin/flatc:
	@command -v micromamba >/dev/null || { echo "Put flatc $(FLATC_VERSION), or micromamba, on PATH."; exit 1; }
	micromamba create --quiet --yes --prefix $(CURDIR)/.tools/flatc -c conda-forge flatbuffers=$(FLATC_VERSION)

$(REAL)/bin/python:
	micromamba create --quiet --yes --prefix $(CURDIR)/$(REAL) -c conda-forge python=3.11 pip 'pytorch=*=cpu_generic*' torchvision

$(REAL)/installed: pyproject.toml setup.py | $(REAL)/bin/python
	$(REAL)/bin/python -m pip install --quiet --root-user-action ignore -e '.[real]'
	@touch $@

flatc: $(filter .tools/%,$(FLATC))

demo: .venv/installed
	@mkdir -p build/demo
	$(BIN)/sdgraph convert examples/tiny_topo.pbtxt build/demo/tiny.fb
	$(BIN)/sdgraph info build/demo/tiny.fb
	$(BIN)/sdgraph convert build/demo/tiny.fb build/demo/back_topo.pbtxt
	cmp examples/tiny_topo.pbtxt build/demo/back_topo.pbtxt
	cmp examples/tiny_params.pb build/demo/back_params.pb
	@echo "Both files came back byte for byte."

test: .venv/installed-test
	@# Many tests start the command, which would otherwise compile its modules where Python keeps no cache.
	@$(BIN)/python -m compileall -q sdgraph cli
	$(BIN)/pytest -q -n auto --dist worksteal

# The lowest versions that pyproject.toml allows, beside a TensorFlow that needs old ones.
test-oldest: | $(BIN)/python
	$(BIN)/python -m venv .tools/oldest
	sed -n '/^dependencies/,/^test =/p' pyproject.toml | grep -oE '[a-z0-9_-]+>=[0-9.]+' \
		| sed 's/>=/==/' > .tools/oldest/constraints.txt
	.tools/oldest/bin/pip install --quiet --no-compile -c .tools/oldest/constraints.txt \
		-e '.[dask,test]' tensorflow-cpu==2.18.1
	.tools/oldest/bin/python -m compileall -q sdgraph cli
	.tools/oldest/bin/pytest -q -n auto --dist worksteal
	.tools/oldest/bin/pytest -q tests/real/test_beside_tensorflow.py tests/real/test_dask.py

.tools/newest/bin/python:
	micromamba create --quiet --yes --prefix $(CURDIR)/.tools/newest -c conda-forge python pip

test-newest: .tools/newest/bin/python
	$< -m pip install --quiet --root-user-action ignore -e '.[test]'
	$< -m pytest -q

.tools/judge/Judge.class: $(wildcard tests/real/samediff/*)
	mvn -q -B -f tests/real/samediff/pom.xml dependency:copy-dependencies -DoutputDirectory=$(CURDIR)/$(@D)
	javac -cp '$(@D)/*' -d $(@D) tests/real/samediff/*.java

# MXNet's last release needs an older numpy than anything else takes.
.tools/mxnet/installed: | $(REAL)/bin/python
	$(REAL)/bin/python -m venv $(@D)
	$(@D)/bin/pip install --quiet mxnet==1.9.1 numpy==1.23.5
	@touch $@

.tools/llama/bin/llama-completion:
	micromamba create --quiet --yes --prefix $(CURDIR)/.tools/llama -c conda-forge 'llama.cpp=*=cpu*'

test-real: $(REAL)/installed .tools/judge/Judge.class .tools/mxnet/installed .tools/llama/bin/llama-completion
	$(REAL)/bin/python -m pytest -q tests/real

differential: $(REAL)/installed .tools/judge/Judge.class .tools/mxnet/installed
	PYTHONPATH=tests $(REAL)/bin/python -m differential --draws $(DRAWS) $(RULES:%=--rules %) $(SUITES)

sweep: $(REAL)/installed
	PYTHONPATH=tests $(REAL)/bin/python tests/real/sweep.py $(MODELS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/python scripts/import_cycles.py

generate: .venv/installed-dev flatc
	$(BIN)/python scripts/generate.py $(FLATC)
	$(BIN)/python scripts/operators_page.py

check-generated: .venv/installed-dev flatc
	$(BIN)/python scripts/generate.py $(FLATC) --check

$(REAL)/installed-peers: $(REAL)/installed
	$(REAL)/bin/python -m pip install --quiet --root-user-action ignore tf2onnx
	@touch $@

# onnx2tf pins the versions of all that it needs, and its current releases need Python 3.12.
.tools/onnx2tf/installed:
	micromamba create --quiet --yes --prefix $(CURDIR)/$(@D) -c conda-forge python=3.12 pip
	$(@D)/bin/python -m pip install --quiet --root-user-action ignore onnx2tf
	@touch $@

bench: .venv/installed-bench $(REAL)/installed-peers .tools/onnx2tf/installed
	$(BIN)/python benchmarks/run.py $(SUITES)

mutate: .venv/installed-test
	PYTHONPATH=tests $(BIN)/python tests/fuzz/mutate.py $(COUNT) $(FORMATS)

fuzz: .venv/installed-fuzz
	PYTHONPATH=tests $(BIN)/python tests/fuzz/guided.py $(SECONDS) $(FORMATS)

clean:
	rm -rf .venv .tools build dist *.egg-info
