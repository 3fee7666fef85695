# Short names for the CMake presets. On Debian and Ubuntu each target installs what it lacks.
#
#   make            build the library and the command, in build/release
#   make bench      time the `fused` suite            SUITES=..., FLAGS=... (for `tilemul bench`)
#   make race       race NumPy, PyTorch, ONNX Runtime and ggml  FLAGS=..., PEERS_VENV=...
#                   or only the race that these name            SUITES=..., PEERS=...
#                   Its parts are race-floats, race-packed, race-attention and race-ggml.
#                   They save results and report.html in a new folder, or resume one: OUT=...
#   make race-llama time llama.cpp with and without tilemul-run  FLAGS=... (for bench/llama/race.py)
#   make sweep      hunt for cliffs, and plot build/sweep.svg   FLAGS=... (for `tilemul sweep`)
#   make web        build the browser's module and its page, and serve them   PORT=...
#   make check      the CPU library and its tests, for the edit loop   FILTER=... (for any tests)
#   make test       all of test-cpu, test-emulated, test-gpu, test-webgpu, test-python,
#                   test-command, test-llama and test-docs
#   make test-arm   cross-compile the library and its tests for 64-bit Arm, and run them under QEMU
#   make test-full  test and test-arm, with no case thinned out
#   make sanitize   asan and tsan: the address, undefined-behaviour and thread sanitizers
#   make lint       check formatting, and run clang-tidy, ruff, mypy and deno
#   make format     reformat the sources
#   make install    install the library, the command and tilemul-run  PREFIX=..., DESTDIR=...
#   make clean      remove build/

JOBS ?= $(shell nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)
PORT ?= 8000
PREFIX ?= /usr/local
PEERS ?= numpy,torch,onnxruntime,ggml
STARTED := $(shell date -u +%Y%m%dT%H%M%SZ)
OUT ?= build/races/$(STARTED)
# A virtual environment named here gains ggml if it lacks it. The default one is made on demand.
PEERS_VENV ?= build/peers-venv
TILEMUL := build/release/bin/tilemul
PEERS_INSTALLED := $(filter build/peers-venv/installed,$(PEERS_VENV)/installed)
GGML := $(PEERS_VENV)/lib/ggml/source
PYTHON_VENV := build/python-venv
# Where there is nvcc, the tests read its machine code.
NVCC := $(firstword $(shell command -v nvcc) $(wildcard /usr/local/cuda/bin/nvcc))
DISASSEMBLER := $(if $(NVCC),build/disassembler-venv/installed)
# With the ggml above, these have each of the layouts that the plug-in knows.
GGML_HOSTS := build/llama.cpp/installed build/whisper.cpp/installed
RACE := TILEMUL_PYTHON=$(abspath $(PEERS_VENV))/bin/python $(TILEMUL) bench --out $(OUT) --resume
REPORT := $(TILEMUL) report $(OUT)

on_if = $(if $(1),ON,OFF)
gpus_if = -DTILEMUL_CUDA=$(call on_if,$(1)) -DTILEMUL_HIP=$(call on_if,$(1))

.PHONY: all command bench sweep race race-floats race-packed race-attention race-ggml race-llama web site
.PHONY: check test test-cpu test-emulated test-gpu test-python test-command test-llama test-arm test-full
.PHONY: test-webgpu test-docs sanitize asan tsan lint format install clean
# Targets share build directories and apt's lock, and each already uses every core.
.NOTPARALLEL:

# The GPUs' kernels take minutes to compile, so what only times the CPU leaves them out.
all: WANTS_GPU := yes
command: WANTS_GPU := $(findstring cuda,$(FLAGS))$(findstring hip,$(FLAGS))
all command:
	@scripts/setup.sh build
	cmake --preset release -DTILEMUL_BUILD_COMMAND=ON -DTILEMUL_BUILD_TESTS=OFF \
	  -DTILEMUL_BUILD_PYTHON=OFF $(call gpus_if,$(WANTS_GPU)) $(CMAKE_FLAGS)
	cmake --build --preset release -j $(JOBS)

bench: SUITES ?= fused
bench: command
	$(TILEMUL) bench $(SUITES) $(FLAGS)

# Naming suites, peers or a filter asks for that one race.
NAMED_RACE := $(SUITES)$(filter-out file,$(origin PEERS))$(findstring --filter,$(FLAGS))
race: race-floats $(if $(NAMED_RACE),,race-packed race-attention race-ggml)

race-floats: SUITES ?= fused models matvec
race-floats: command $(PEERS_INSTALLED) $(if $(findstring ggml,$(PEERS)),$(GGML))
	$(RACE) $(SUITES) --peers $(PEERS) $(FLAGS)
	$(REPORT)

# Of the float peers, only these two pack constant weights.
race-packed: command $(PEERS_INSTALLED)
	$(RACE) fused models --packed --peers onnxruntime,onednn $(FLAGS)
	$(REPORT)

# ONNX Runtime cannot take a strided cache.
race-attention: command $(PEERS_INSTALLED)
	$(RACE) attention --peers numpy,torch $(FLAGS)
	$(REPORT)

# ggml always prepares its weights once, so tilemul does too.
race-ggml: command $(GGML)
	$(RACE) mxfp4 --packed --quantize-a int8 --peers ggml $(FLAGS)
	$(RACE) mxfp4 --packed --quantize-a mxfp4 --peers ggml $(FLAGS)
	$(RACE) mxfp4 --packed --quantize-a none --peers ggml,tilemul-bf16 $(FLAGS)
	$(RACE) decode --packed --peers ggml $(FLAGS)
	$(RACE) decode --packed --filter mxfp4-1x --peers ggml $(FLAGS)
	$(RACE) decode --packed --filter mxfp4-1x --quantize-a none --peers tilemul-bf16 $(FLAGS)
	$(RACE) gguf --packed --filter one-row --peers ggml $(FLAGS)
	$(RACE) gguf --packed --filter several-rows --peers ggml $(FLAGS)
	$(REPORT)

race-llama: command build/llama-venv/installed
	JOBS=$(JOBS) bench/llama/build_llama_cpp.sh build/llama-venv build/llama-native llama-bench
	PYTHONPATH=bench/python build/llama-venv/bin/python bench/llama/race.py $(FLAGS) \
	  build/release/bin/tilemul-run build/llama-native/build/bin/llama-bench

sweep: command
	$(TILEMUL) sweep --plot build/sweep.svg $(FLAGS)

site:
	@scripts/setup.sh build web
	cmake -S web -B build/web -G Ninja --toolchain $(abspath cmake/wasm32.cmake) --log-level=WARNING
	cmake --build build/web -j $(JOBS)

web: site
	python3 -m http.server --bind 127.0.0.1 --directory build/web/site $(PORT)

# Thinned tests draw their cases from this, so that each commit runs others.
export TILEMUL_TEST_SEED ?= $(shell git rev-parse --short=8 HEAD 2>/dev/null || echo 0)
# Without cached bytecode, each process that imports PyTorch compiles it again, for five seconds.
unexport PYTHONDONTWRITEBYTECODE
# scripts/check-skips.py reads the reports.
define run_tests
@echo "TILEMUL_TEST_SEED=$(TILEMUL_TEST_SEED)"
ctest --preset $(1) -j $(JOBS) $(if $(FILTER),-R '$(FILTER)') \
  --output-junit $(abspath build/reports/$@.xml) --test-output-size-passed 10000000
endef

check: PARTS := cpu $(if $(filter x86_64 arm64 aarch64,$(shell uname -m)),,portable)
test-cpu: PARTS := cpu portable
test-emulated: PARTS := emulated
test-gpu: PARTS := gpu
test-webgpu: PARTS := webgpu
test-python: PARTS := python
test-command: PARTS := command
test-llama: PARTS := llama
test-docs: PARTS := docs
test: PARTS := cpu portable emulated gpu webgpu python command llama docs
asan: PARTS := asan
tsan: PARTS := tsan
sanitize: PARTS := asan tsan
has = $(filter $(1),$(PARTS))

test test-gpu test-python test-docs: $(PYTHON_VENV)/installed
test test-gpu: $(DISASSEMBLER) build/cute/installed
test test-gpu test-command test-llama: $(PYTHON_VENV)/installed-for-command
test test-command test-llama: $(PYTHON_VENV)/lib/ggml/source
test test-llama: $(GGML_HOSTS)
test test-webgpu: $(PYTHON_VENV)/installed-for-webgpu build/lavapipe/installed

# All parts share build/release, so that none compiles what another has.
check test test-cpu test-emulated test-gpu test-webgpu test-python test-command test-llama test-docs \
sanitize asan tsan:
	@scripts/setup.sh build test $(call has,emulated gpu webgpu command docs)
	@$(if $(call has,gpu),scripts/setup.sh amd || echo "Going on without a compiler for AMD's GPUs")
	@$(if $(call has,webgpu),$(MAKE) site || echo "Going on without the browser's module")
	cmake --preset test -DTILEMUL_TEST_PARTS='$(subst $() ,;,$(strip $(PARTS)))' \
	  -DTILEMUL_TEST_BY_NAME=$(call on_if,$(FILTER)) $(call gpus_if,$(call has,gpu)) \
	  -DTILEMUL_BUILD_COMMAND=$(call on_if,$(call has,gpu webgpu command docs asan)) \
	  -DTILEMUL_BUILD_PYTHON=$(call on_if,$(call has,gpu python docs)) \
	  -DPython_EXECUTABLE=$(abspath $(PYTHON_VENV))/bin/python $(CMAKE_FLAGS)
	cmake --build --preset test -j $(JOBS)
	$(call run_tests,test)

test-arm:
	@scripts/setup.sh build test arm
	cmake --preset arm $(CMAKE_FLAGS)
	cmake --build --preset arm -j $(JOBS)
	$(call run_tests,arm)

test-full:
	TILEMUL_TEST_THINNING=1 $(MAKE) test test-arm

lint: build/lint-venv/installed build/deno/installed $(PYTHON_VENV)/installed-for-webgpu $(PYTHON_VENV)/installed
	@scripts/setup.sh build test emulated gpu arm web lint
	JOBS=$(JOBS) scripts/lint.sh

format: build/lint-venv/installed build/deno/installed
	@scripts/setup.sh lint
	scripts/lint.sh reformat

install: all
	cmake --install build/release --prefix $(PREFIX)

clean:
	rm -rf build

$(GGML): | $(PEERS_INSTALLED)
$(PYTHON_VENV)/lib/ggml/source: | $(PYTHON_VENV)/installed-for-command
$(sort $(GGML) $(PYTHON_VENV)/lib/ggml/source): bench/peers/build_ggml.sh bench/peers/whole_tile_config.h
	@scripts/setup.sh build
	JOBS=$(JOBS) $< $(@:/lib/ggml/source=)

# The test that needs these is skipped where they cannot be had.
build/cute/installed: tests/simulator/cute-requirements.txt | $(PYTHON_VENV)/installed
	-$(PYTHON_VENV)/bin/python -m pip install --disable-pip-version-check --no-deps --no-compile \
	  --upgrade --target $(@D) -r $< && touch $@

# So are those that need these. Of whisper.cpp they use only the libraries of ggml.
build/llama.cpp/installed: PACKAGE := llama.cpp=9222
build/whisper.cpp/installed: PACKAGE := --no-deps whisper.cpp=1.8.3
# Dawn does not take Debian's lavapipe, which is older.
build/lavapipe/installed: PACKAGE := mesa-lavapipe
# It formats, lints and type-checks web/.
build/deno/installed: PACKAGE := deno=2.8
$(GGML_HOSTS) build/lavapipe/installed build/deno/installed:
	-micromamba create --quiet --yes --prefix $(abspath $(@D)) --channel conda-forge $(PACKAGE) && touch $@

build/llama-venv/installed: bench/llama/requirements.txt
build/lint-venv/installed: scripts/lint-requirements.txt
build/peers-venv/installed: bench/peers/requirements.txt
$(PYTHON_VENV)/installed: tests/python/requirements.txt
$(PYTHON_VENV)/installed-for-command: tests/command/requirements.txt bench/peers/requirements.txt
$(PYTHON_VENV)/installed-for-webgpu: tests/webgpu/requirements.txt tests/command/requirements.txt
build/disassembler-venv/installed: tests/gpu/compiled/requirements.txt
build/lint-venv/installed build/llama-venv/installed build/peers-venv/installed $(DISASSEMBLER) \
$(PYTHON_VENV)/installed $(PYTHON_VENV)/installed-for-command $(PYTHON_VENV)/installed-for-webgpu:
	@scripts/setup.sh python
	@echo "Installing the Python packages of $< into $(@D)"
	python3 -m venv $(@D)
	$(@D)/bin/python -m pip install --disable-pip-version-check --no-compile -r $<
	@touch $@
