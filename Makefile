# Each target installs what it needs into a virtual environment of its own, .venv-EXTRA.
PYTHON ?= python3
DEV := .venv-dev/bin
# Tests run in one process a core, so a second thread in each would only get in the way.
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1

.PHONY: demo test lint types docs outputs notebooks benchmark clean
.PRECIOUS: .venv-%/ready

demo: .venv-demo/ready
	.venv-demo/bin/dimer demo

test: .venv-dev/ready
	$(ONE_THREAD) $(DEV)/python -m pytest -n auto --maxprocesses 8 --dist loadfile $(ARGS)

lint: .venv-dev/ready
	$(DEV)/ruff check .
	$(DEV)/ruff format --check .

# mypy sees solvers/ and genomics/ inside dimer only in the tree of links that a strict editable
# install makes. The tree is made anew each time, since an old one would lack any new file.
types: .venv-dev/ready
	rm -rf build/__editable__* build/strict
	$(DEV)/python -m pip install --quiet --no-deps --target build/strict \
		--config-settings editable_mode=strict --editable .
	cd build/__editable__* && ../../$(DEV)/mypy --config-file ../../pyproject.toml \
		--cache-dir ../../.mypy_cache --package dimer

# The manual, as a site in build/site. Any warning stops the build.
docs: .venv-dev/ready
	NO_MKDOCS_2_WARNING=1 $(DEV)/python -m mkdocs build

# Pages that use the public data are run only if DIMER_DATA names its folder.
outputs: .venv-dev/ready
	$(ONE_THREAD) $(DEV)/python -m docs.tools.outputs $(ARGS)
	$(DEV)/dimer demo g1e
	cp dimer-demo/g1e/features.png docs/images/g1e.png

notebooks: .venv-dev/ready
	$(DEV)/python notebooks/execute.py $(ARGS)

# Only spliceai's weights are read, so it is installed without the TensorFlow that it asks for.
benchmark: .venv-benchmark/ready
	.venv-benchmark/bin/python -m pip install --quiet --no-deps spliceai==1.3.1
	.venv-benchmark/bin/python -m benchmarks $(ARGS)

clean:
	rm -rf .venv-demo .venv-dev .venv-benchmark build dist dimer-demo *.egg-info

.venv-%/ready: setup.cfg pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "dimer needs Python 3.11 or later. Name one: make PYTHON=python3.12 …"; exit 1; }
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --editable '.[$*]'
	touch $@
