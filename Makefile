PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
KERNELS := $(wildcard imgkit/_core/*.pyx imgkit/_core/*.pxd)

.PHONY: build demo test lint asan bench clean

# In two steps, since installing also builds.
build: $(VENV)/.installed
	@$(MAKE) --no-print-directory -s $(VENV)/.built

demo: build
	mkdir -p demo
	$(BIN)/imgkit edges data/sentinel2.tif demo/edges.png --overwrite
	@echo "Wrote demo/edges.png"

test: build $(VENV)/.with-test
	$(BIN)/python -m pytest -q

lint: $(VENV)/.with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(abspath $(BIN)):$$PATH" cython-lint $(KERNELS)
	$(BIN)/mypy

# A copy built with AddressSanitizer runs the kernel tests. Needs GCC.
asan: build $(VENV)/.with-test
	rm -rf build/asan && mkdir -p build/asan
	cp -r imgkit tests data scripts setup.py pyproject.toml README.md build/asan
	rm -f build/asan/imgkit/_core/*/*.so
	cd build/asan && CFLAGS="-fsanitize=address -g" LDFLAGS=-fsanitize=address \
	    $(abspath $(BIN))/python setup.py -q build_ext --inplace
	cd build/asan && LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" \
	    ASAN_OPTIONS=detect_leaks=0 PYTHONMALLOC=malloc $(abspath $(BIN))/python -m pytest -q --capture=sys \
	    tests/test_edges.py tests/test_statistics.py tests/test_pictures.py tests/test_pooling.py \
	    tests/test_ops.py tests/test_palettes.py tests/test_tiff.py tests/test_variants.py

bench: build $(VENV)/.with-bench
	$(BIN)/python scripts/benchmark.py

clean:
	rm -rf build dist demo *.egg-info imgkit/_core/baseline imgkit/_core/avx2 imgkit/_core/avx512 $(VENV)/.built

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q "pip>=25.1" "setuptools>=77" "cython>=3.1"
	@echo "Installing, and compiling the kernels; this takes a few minutes"
	$(BIN)/python -m pip install -q -e .
	@# Or, in the folder above, a clone named imgkit would be imported as an empty package.
	@$(BIN)/python -c "import os, site; print(os.getcwd(), file=open(site.getsitepackages()[0] + '/imgkit.pth', 'w'))"
	touch $@ $(VENV)/.built

$(VENV)/.built: $(KERNELS) setup.py
	$(BIN)/python setup.py -q build_ext --inplace $(if $(filter setup.py,$?),--force)
	touch $@

$(VENV)/.with-%: $(VENV)/.installed
	$(BIN)/python -m pip install -q --group $*
	touch $@
