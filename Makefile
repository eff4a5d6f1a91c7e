# Each target installs what it needs: system packages with apt-get, Python packages into .venv.

PYTHON ?= python3
# The real ttnn needs Python 3.10 or 3.12. REAL_TTNN may name an interpreter that has it already.
TTNN_PYTHON ?= python3.12
REAL_TTNN ?= .venv-ttnn/bin/python
CLANG_VERSION ?= 16
CLANG ?= clang++-$(CLANG_VERSION)
FUZZ_SECONDS ?= 600
DIST ?= dist
BIN := .venv/bin
SOURCES = $(shell git ls-files --cached --others --exclude-standard '*.cpp' '*.hpp' '*.cu' '*.cuh')
# It is built if nvcc is found.
EMULATOR := build/dev/tests/cuda/emulator
UNBUILT = $(if $(wildcard $(EMULATOR)),,src/backends/cuda/% tests/cuda/%)
# With these, PyTorch and NumPy reuse mapped memory instead of faulting in new pages.
PEERS_AT_THEIR_BEST := MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=17179869184

.PHONY: sweep test-emulated test-gpu bench-gpu bench-torch bench-distributed
.PHONY: demo test test-models test-ttnn ttnn-fixtures bench bench-models bench-host gpt2-weights build lint format sanitize test-install system-packages clean
.PHONY: fuzz tsan test-huge clang-packages
.PHONY: test-clang test-aarch64 wheel
.NOTPARALLEL:
.SECONDARY:

demo: configure
	cmake --build --preset dev --target _native_stub
	$(BIN)/python examples/demo.py

test: build .venv/has-test
	ctest --preset dev
	$(BIN)/python -m pytest -n auto $(ARGS)
	$(if $(ARGS),,$(MAKE) --no-print-directory test-emulated)

# The Python tests on the CUDA backend, whose kernels run on the host.
test-emulated: build .venv/has-test
	if test -d $(EMULATOR); then \
	  LD_LIBRARY_PATH=$(CURDIR)/$(EMULATOR) $(BIN)/python -m pytest -n auto -k cuda --hypothesis-profile=brief $(ARGS); \
	else echo "There is no nvcc, so the CUDA backend is neither built nor tested."; fi

test-gpu: build .venv/has-test
	$(BIN)/python -c "import tilewise; tilewise.Device('cuda')"
	build/dev/tests/cuda/tilewise_cuda_tests --gtest_brief=1
	$(BIN)/python -m pytest -n 4 -k cuda $(ARGS)
	for tool in memcheck racecheck synccheck; do \
	  compute-sanitizer --tool $$tool --error-exitcode 1 build/dev/tests/cuda/tilewise_cuda_tests --gtest_brief=1 || exit; \
	done

sweep: build .venv/has-test
	$(PEERS_AT_THEIR_BEST) $(BIN)/python benchmarks/sweep.py $(ARGS)

bench-gpu: build .venv/has-test
	$(BIN)/python benchmarks/gpu.py $(ARGS)

bench-torch: build .venv/has-test
	$(BIN)/python benchmarks/torch_backend.py $(ARGS)

bench: build .venv/has-test
	$(PEERS_AT_THEIR_BEST) $(BIN)/python benchmarks/bench.py $(ARGS)

# The three examples on the published weights, which it downloads, and PETR at full size.
test-models: build .venv/has-test
	TILEWISE_TEST_MODELS=1 $(BIN)/python -m pytest tests/python/test_examples.py -k published

# Bytes, files and signatures against the real ttnn package. It needs no card.
test-ttnn: build .venv/has-test $(if $(filter .venv-ttnn/%,$(REAL_TTNN)),.venv-ttnn/has-ttnn)
	REAL_TTNN=$(REAL_TTNN) $(BIN)/python -m pytest -o "pythonpath=tests/python benchmarks" tests/real_ttnn $(ARGS)

# In the build folder, because ttnn leaves logs where it runs.
ttnn-fixtures: $(if $(filter .venv-ttnn/%,$(REAL_TTNN)),.venv-ttnn/has-ttnn)
	mkdir -p build
	cd build && $(abspath $(REAL_TTNN)) ../tests/real_ttnn/real_side.py fixtures ../tests/fixtures

bench-models: build .venv/has-test .venv/has-peers
	$(PEERS_AT_THEIR_BEST) $(BIN)/python benchmarks/models.py $(ARGS)

bench-distributed: build .venv/has-test
	$(PEERS_AT_THEIR_BEST) $(BIN)/python benchmarks/processes.py $(ARGS)

bench-host: build .venv/has-test
	$(PEERS_AT_THEIR_BEST) $(BIN)/python benchmarks/host.py $(ARGS)

gpt2-weights: build .venv/has-test
	$(PEERS_AT_THEIR_BEST) $(BIN)/python examples/gpt2_weights.py

build: configure
	cmake --build --preset dev

lint: build .venv/has-lint .venv/has-test
	$(BIN)/clang-format --dry-run --Werror $(SOURCES)
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	printf '%s\n' $(filter-out $(UNBUILT),$(filter %.cpp %.cu,$(SOURCES))) | xargs -n 1 -P $$(nproc) $(BIN)/clang-tidy -p build/dev --quiet

format: build .venv/has-lint .venv/has-test
	$(BIN)/clang-format -i $(SOURCES)
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(BIN)/python scripts/ttnn_coverage.py > docs/ttnn-coverage.md
	$(BIN)/python scripts/reference.py docs

sanitize: system-packages
	cmake --preset sanitize
	cmake --build --preset sanitize
	ctest --preset sanitize

# A failing input is left in build/fuzz, and `fuzzer --target=NAME FILE` runs it again.
fuzz: clang-packages
	cmake --preset fuzz -DCMAKE_CXX_COMPILER=$(CLANG)
	cmake --build --preset fuzz
	cd build/fuzz && for name in safetensors tensorbin programs; do \
	  mkdir -p corpus/$$name && \
	  tests/fuzz/fuzzer --target=$$name corpus/$$name -max_total_time=$(FUZZ_SECONDS) \
	    -timeout=60 -rss_limit_mb=6000 || exit; \
	done

tsan: clang-packages
	cmake --preset tsan -DCMAKE_CXX_COMPILER=$(CLANG)
	cmake --build --preset tsan
	build/tsan/tests/cpp/tilewise_tests --gtest_brief=1

test-huge: build .venv/has-test
	$(BIN)/python -m pytest tests/huge $(ARGS)

# The C++ tests with another compiler and the current release of Highway.
test-clang: clang-packages build/highway
	cmake --preset clang -DCMAKE_CXX_COMPILER=$(CLANG)
	cmake --build build/clang --target checks
	ctest --test-dir build/clang --output-on-failure --label-exclude package

build/highway:
	@command -v micromamba >/dev/null || { echo "Install micromamba, or a Highway under $@."; exit 1; }
	micromamba create --quiet --yes --prefix $(CURDIR)/$@ --channel conda-forge libhwy

test-aarch64: build/arm64-sysroot
	scripts/install-system-packages.sh g++-aarch64-linux-gnu qemu-user
	cmake --preset aarch64
	cmake --build build/aarch64 --target checks
	ctest --test-dir build/aarch64 --output-on-failure --label-exclude package

build/arm64-sysroot:
	scripts/unpack-arm64-libraries.sh $@

# The source archive, and a wheel that carries oneTBB, Highway and fmt. MPI and cuBLAS must be the
# user's own. The compiler has the name that the presets find, so that ccache serves their objects.
wheel: system-packages .venv/has-wheel
	rm -rf build/wheel
	CXX="$${CXX:-c++}" $(BIN)/pyproject-build --sdist --wheel --outdir build/wheel $(ARGS)
	PATH="$(CURDIR)/$(BIN):$$PATH" auditwheel repair --exclude 'libmpi*' --exclude 'libcublas*' \
	  --wheel-dir $(DIST) build/wheel/*.whl
	cp build/wheel/*.tar.gz $(DIST)

# The wheel in a new environment, and the demo on that copy.
test-install: system-packages
	$(PYTHON) -m venv --clear build/installed
	$(MAKE) --no-print-directory wheel DIST=build/installed ARGS=-Ccmake.define.TILEWISE_CUDA=OFF
	build/installed/bin/pip install --quiet build/installed/*.whl
	ls build/installed/lib/*/site-packages/tilewise-*.dist-info/licenses/third-party/oneTBB
	build/installed/bin/tilewise run -c "import ttnn; ttnn.ones([2, 2], ttnn.bfloat8_b, ttnn.TILE_LAYOUT)"
	build/installed/bin/python -I examples/demo.py

clean:
	rm -rf build .venv .venv-ttnn

# The .pth file makes the package in the build folder importable in .venv, and the script stands for
# the command that pip would install.
.PHONY: configure
configure: system-packages .venv/has-build
	test -f build/dev/build.ninja || cmake --preset dev
	echo "$(CURDIR)/build/dev/python" > "$$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')/tilewise-dev.pth"
	printf '#!/bin/sh\nexec "%s" -m tilewise "$$@"\n' "$(CURDIR)/$(BIN)/python" > $(BIN)/tilewise
	chmod +x $(BIN)/tilewise

clang-packages:
	@scripts/install-system-packages.sh clang-$(CLANG_VERSION) libclang-rt-$(CLANG_VERSION)-dev

system-packages:
	@scripts/install-system-packages.sh

.venv/has-pip: | system-packages
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet 'pip>=25.1'
	touch $@

.venv-ttnn/has-ttnn: pyproject.toml
	$(TTNN_PYTHON) -m venv .venv-ttnn
	.venv-ttnn/bin/python -m pip install --quiet 'pip>=25.1'
	.venv-ttnn/bin/python -m pip install --quiet --group ttnn
	touch $@

.venv/has-%: pyproject.toml .venv/has-pip
	$(BIN)/python -m pip install --quiet --group $*
	touch $@
