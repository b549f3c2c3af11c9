PYTHON ?= python3
BIN := .venv/bin
ACCEL := $(BIN)/accel
PYTEST := $(BIN)/pytest -q -n auto --dist worksteal
# Many container images set this. Each process of the tests would then compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: manual bench-energy replay inputs figures own-loop boards adapting versions learning docs bench-synthesis tutorial estimate bench-cost rtl formal soc setup demo test lint sim regress mutate clean

# The one-step run compiles the model, once for all later commands.
.venv/.installed: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --editable '.[dev]'
	$(ACCEL) doctor --fetch icarus
	@echo "Compiling the model for this machine."
	$(ACCEL) verify --steps 1
	touch $@

setup: .venv/.installed
	@$(ACCEL) doctor --fetch icarus > /dev/null

demo: setup
	rm -rf build/demo
	$(ACCEL) train cartpole --seeds 1 --set training.steps=20000 -o build/demo/trained
	$(ACCEL) generate cartpole --checkpoint build/demo/trained/seed-0.npz -o build/demo/ip
	$(ACCEL) verify build/demo/ip
	$(ACCEL) cost cartpole

test: lint
	$(PYTEST)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

sim: setup
	$(PYTEST) sim

regress: setup
	$(PYTEST) --regress --junitxml build/regress.xml \
		--coverage-report build/coverage.json

# The tests at the ends of what pyproject.toml allows. A Python is a version or a path.
OLDEST_PYTHON ?= 3.11
NEWEST_PYTHON ?= 3.14
versions: setup
	$(BIN)/pip install --quiet uv
	$(call test_with,oldest,$(OLDEST_PYTHON),highest)
	$(call test_with,newest,$(NEWEST_PYTHON),highest)
	$(call test_with,lowest,$(OLDEST_PYTHON),lowest-direct)

# The test tools have no lower bounds, so only the package's own dependencies follow the rule.
define test_with
	$(BIN)/uv venv --quiet --clear --python $(2) build/$(1)
	$(BIN)/uv pip compile --quiet --python build/$(1) --resolution $(3) --upgrade \
		--extra board --extra calibrate --extra dask --extra fmu pyproject.toml --output-file build/$(1).txt
	$(BIN)/uv pip install --quiet --python build/$(1) -r build/$(1).txt pip --editable '.[dev]'
	build/$(1)/bin/pytest -q -n auto
endef

mutate: setup
	$(BIN)/python -m sim.mutate

rtl: setup
	$(ACCEL) generate cartpole -o build/rtl --force
	cp build/rtl/accel_top.v rtl/
	$(BIN)/python -c "from accel.flows.bundle.render import register_page as page; print(page(), end='')" > docs/registers.md

tutorial: setup
	ACCEL_FULL_TUTORIAL=1 $(BIN)/pytest -s tests/test_tutorial.py -k wheel

manual: setup
	$(ACCEL) doctor --fetch verilator > /dev/null
	ACCEL_MANUAL=1 $(BIN)/pytest -s tests/test_manual.py

estimate: setup
	$(BIN)/python -m bench.resource_estimate --measure --fit

bench-cost: setup
	$(PYTHON) -m venv build/zigzag
	build/zigzag/bin/pip install --quiet zigzag-dse
	$(BIN)/python -m bench.cost_speed build/zigzag/bin/python

# Other people's plants bring JAX and CasADi, so they get an environment of their own.
inputs: setup
	$(BIN)/python -m bench.inputs
	$(PYTHON) -m venv build/others
	build/others/bin/pip install --quiet --editable '.[dev]' gym-electric-motor pcgym
	build/others/bin/python -m bench.inputs others

adapting: setup
	$(BIN)/python -m bench.adapting

own-loop: setup
	$(BIN)/python -m bench.own_loop

boards: setup
	$(ACCEL) doctor --fetch verilator > /dev/null
	$(BIN)/python -m bench.boards

figures: setup
	$(BIN)/python -m bench.figures

learning: setup
	$(BIN)/python -m bench.learning

replay: setup
	$(BIN)/pip install --quiet --editable '.[bench]'
	$(PYTHON) -m venv build/sb3
	build/sb3/bin/pip install --quiet torch stable-baselines3 'gymnasium[mujoco]'
	SB3_PYTHON=build/sb3/bin/python $(BIN)/python -m bench.replay

formal: setup
	$(BIN)/python formal/prove.py

soc: setup
	$(BIN)/python examples/soc/run.py

bench-energy: setup
	$(BIN)/python -m bench.energy

docs: setup
	$(BIN)/python docs/design_keys.py > docs/design-keys.md

bench-synthesis: setup
	$(BIN)/python -m bench.synthesis

clean:
	rm -rf build dist .hypothesis .*_cache
