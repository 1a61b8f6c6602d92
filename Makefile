# Every target sets up what it needs. Without uv on the PATH, one is installed under .tools/.
PYTHON ?= python3
UV := $(or $(shell command -v uv),.tools/uv/bin/uv)
RUN := $(UV) run --locked
ALONE := $(UV) run --quiet --isolated --no-project
wheel = --with build/wheels/$(1)-*.whl
SOURCE := packages/lenticulum/src/lenticulum
DOWNSTREAM := docs/examples/implicit-factors
READY := $(UV) .tools/kernels.stamp

.PHONY: test demo bench layers lint format

test: $(READY)
	$(RUN) pytest $(ARGS)

demo: $(READY)
	$(RUN) python docs/examples/co2.py build/co2.png

bench: $(READY)
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE -u PYTHONDONTWRITEBYTECODE \
		$(RUN) python tests/benchmarks/run.py $(ARGS)

# Each layer, built as a wheel, must import with only the layers below it installed.
# So must an outside package of factors, which then joins a graph.
layers: $(UV)
	rm -rf build/wheels && $(UV) build --quiet --all-packages --wheel --out-dir build/wheels
	$(ALONE) $(call wheel,lenticulum_core) python -c "import lenticulum_core"
	$(ALONE) $(call wheel,lenticulum_core) $(call wheel,lenticulum_mycelium) python -c "import mycelium"
	$(ALONE) $(call wheel,lenticulum_core) $(call wheel,lenticulum_mycelium) $(call wheel,lenticulum) \
		python -c "import lenticulum"
	$(ALONE) $(call wheel,lenticulum_core) $(call wheel,lenticulum_distributions) \
		python -c "import lenticulum_distributions"
	$(ALONE) $(call wheel,lenticulum_core) $(call wheel,lenticulum_particles) \
		python -c "import lenticulum_particles"
	$(ALONE) $(call wheel,lenticulum_core) --with ./$(DOWNSTREAM) python $(DOWNSTREAM)/check.py
	PYTHONPATH=$(DOWNSTREAM)/src $(RUN) python $(DOWNSTREAM)/in_a_graph.py

lint: $(UV)
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) lint-imports

format: $(UV)
	$(RUN) ruff format .
	$(RUN) ruff check --fix .

.tools/uv/bin/uv:
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/pip install --quiet --disable-pip-version-check uv

# numba checks only the file that defines a kernel, not the files of the kernels that it calls.
.tools/kernels.stamp: $(shell find packages -name '*.py' | grep -E '/(kernels|compiled|groups)/')
	find $(SOURCE) -name '*.nb[ic]' -delete
	mkdir -p .tools && touch $@
