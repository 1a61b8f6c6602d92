# Every target sets up what it needs. Without uv on the PATH, one is installed under .tools/.
PYTHON ?= python3
UV := $(or $(shell command -v uv),.tools/uv/bin/uv)
RUN := $(UV) run --locked
SOURCE := packages/lenticulum/src/lenticulum
READY := $(UV) .tools/kernels.stamp

.PHONY: test demo bench installs docs lint format

test: $(READY)
	$(RUN) pytest $(ARGS)

demo: $(READY)
	$(RUN) python docs/examples/co2.py build/co2.png

bench: $(READY)
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE -u PYTHONDONTWRITEBYTECODE \
		$(RUN) python tests/benchmarks/run.py $(ARGS)

installs: $(UV)
	$(RUN) python tests/installs/run.py $(ARGS)

docs: $(UV)
	$(RUN) mkdocs build --strict --config-file .mkdocs.yml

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
