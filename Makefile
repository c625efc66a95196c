PYTHON ?= python3
KILLS ?= 50
PORT ?= 8082
BIN := .venv/bin
READY := .venv/.ready
PACKAGES := jobrec.pipeline jobrec.models jobrec.tasks
# Modules are compiled as they are first imported, since most of the libraries' files never are.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo serve test faults signals lint types smoke kernels wheel scheduler bench

$(READY): setup.cfg requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint requirements-dev.txt --editable ".[dev]"
	touch $@

demo: $(READY)
	$(BIN)/jobrec synth output/demo-data --format plain --scale 0.005
	$(BIN)/jobrec run output/demo-data
	@echo "The demo's data is generated. Open output/report.html"

serve: demo
	$(BIN)/jobrec serve output

test: $(READY)
	$(MAKE) --jobs=2 kernels wheel types lint
	$(BIN)/pytest --quiet -rfEs --numprocesses 2 --dist loadfile

faults: $(READY)
	JOBREC_KILLS=$(KILLS) $(BIN)/pytest --quiet -m "" tests/faults tests/tasks/test_cluster.py tests/remote/test_runs.py tests/tasks/test_update.py

signals: $(READY)
	$(BIN)/pytest --quiet -m signals

lint: $(READY)
	$(BIN)/lint-imports --no-cache
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

# mypy cannot follow the editable install, so it gets the checkout under the package's name.
types: $(READY)
	mkdir -p build/types && ln -sfn ../.. build/types/jobrec
	cd build/types && ../../$(BIN)/mypy --config-file ../../pyproject.toml $(addprefix -p ,$(PACKAGES))

smoke: $(READY)
	$(BIN)/jobrec synth output/smoke/data --format xing2016 --scale 0.005
	$(BIN)/jobrec run output/smoke/data --out output/smoke --config smoke --sample 0.5

bench: $(READY)
	$(BIN)/pip install --quiet --constraint requirements-dev.txt --editable ".[dev,bench]"
	$(BIN)/python -m benchmarks

# Compiled once here, or each of the tests' processes would do it at the same time.
kernels: $(READY)
	$(BIN)/python -c "import jobrec.models.serving.live, jobrec.tasks.steps.report, jobrec.tasks.steps.live_ranker"

wheel: $(READY)
	bash .ci/check-wheel

scheduler: $(READY)
	mkdir -p output/luigid
	$(BIN)/luigid --address 127.0.0.1 --port $(PORT) --state-path output/luigid/state
