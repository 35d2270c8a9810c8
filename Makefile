# Each target installs what it needs first, and says so.
#
#   make          build the command, build/tenon, and the libraries
#   make install  install under PREFIX, /usr/local by default; DESTDIR is honoured
#   make deb      package it as build/tenon_VERSION_ARCH.deb
#   make wheel    build a Python wheel that carries its libraries, in build/dist
#   make demo     compile the example model, classify an image, and compare float with int8
#   make aarch64  cross-build the runtime and build/aarch64/tenon-run for 64-bit Arm boards
#   make test     run the C and Python tests
#   make test-slow       run the long sweeps: random models, damaged files, failed allocations and scaling
#   make test-cortex-m   run emitted C on an emulated Cortex-M
#   make test-arm test the Arm kernels and tenon-run under QEMU
#   make test-install    use each kind of installation from outside the checkout
#   make test-hub compare pretrained models from Hugging Face with ONNX Runtime, and live PyTorch modules with PyTorch;
#                 downloads several GB
#   make fuzz     fuzz one reader of files, as in TARGET=onnx SECONDS=900; see fuzz/README.md
#   make lint     check formatting, static analysis, types and the include rules
#   make bench    time Tenon beside other engines; pass options as BENCH_FLAGS="--threads 1"
#   make bench-accuracy  score quantised image models, with BENCH_FLAGS="FOLDER MODEL..."
#   make bench-frames    time a camera frame's way into an input, beside OpenCV
#   make bench-cortex-m  measure MODELS="FILE..." on an emulated Cortex-M
#   make docs     write docs/operators.md again from the importers' tables
#   make clean    remove everything that was built

BUILD ?= build
VENV ?= build/venv
PREFIX ?= /usr/local
CMAKE_FLAGS ?=
PYTEST_FLAGS ?=
BENCH_FLAGS ?=
FUZZ_FLAGS ?=
TARGET ?= onnx
SECONDS ?= 60

LIBRARY_PACKAGES := libc6-dev libprotobuf-c-dev libhdf5-dev libjson-c-dev libarchive-dev zlib1g-dev libjpeg-dev \
                    libpng-dev libexif-dev libwebp-dev libtiff-dev libsndfile1-dev libzstd-dev libsodium-dev \
                    libfontconfig-dev libfreetype-dev
BUILD_PACKAGES := gcc cmake ninja-build pkg-config protobuf-c-compiler $(LIBRARY_PACKAGES)
AARCH64_PACKAGES := cmake ninja-build gcc-aarch64-linux-gnu libc6-dev-arm64-cross
CORTEX_M_PACKAGES := gcc-arm-none-eabi libnewlib-arm-none-eabi qemu-system-arm
TEST_PACKAGES := libcmocka-dev locales strace time tcc valgrind clang-14 chromium $(CORTEX_M_PACKAGES)
FUZZ_PACKAGES := clang-14 libclang-rt-14-dev llvm-14
DEB_PACKAGES := dpkg-dev file
INSTALL_TEST_PACKAGES := $(DEB_PACKAGES) g++ man-db zsh fish
LINT_PACKAGES := clang-format-14 clang-tidy-14 shellcheck

ARM_TESTS := test_frames test_instruction_sets test_no_data test_stored_bundles test_threads
EXAMPLE := examples/fashion
FIRMWARE := bench/cortex_m.c $(wildcard examples/cortex-m/*.c)
X86_SOURCES := $(wildcard runtime/kernels/x86/*.c)
NEON_SOURCES := $(wildcard runtime/kernels/arm/neon*.c runtime/kernels/arm/dotprod*.c)
JOBS := $(shell nproc)
LIST_FILES := git ls-files --cached --others --exclude-standard

export TENON := $(abspath $(BUILD)/tenon)
export ORT_DISABLE_TELEMETRY := 1

.PHONY: install deb wheel test-install
.PHONY: all aarch64 demo test-programs test test-slow test-arm test-cortex-m test-hub fuzz lint bench bench-accuracy
.PHONY: bench-frames bench-cortex-m docs clean
# Ninja and the test runners use every core themselves; apt and pip must not run twice at once.
.NOTPARALLEL:

all:
	@scripts/install-packages.sh $(BUILD_PACKAGES)
	cmake -B $(BUILD) -G Ninja --log-level=WARNING $(CMAKE_FLAGS)
	cmake --build $(BUILD) --target installable

# What sudo wrote in the build folder goes back to the checkout's owner, who could not build again otherwise.
install: all
	cmake --install $(BUILD) --prefix "$(PREFIX)"
	$(if $(SUDO_USER),chown -R --from=root --reference=. $(BUILD))

deb: all
	@scripts/install-packages.sh $(DEB_PACKAGES)
	cd $(BUILD) && cpack

wheel: $(VENV)/wheel.installed
	@scripts/install-packages.sh $(BUILD_PACKAGES)
	$(VENV)/bin/python scripts/build_wheel.py $(BUILD)/dist --config-settings build-dir=$(BUILD)/wheel

aarch64:
	@scripts/install-packages.sh $(AARCH64_PACKAGES)
	cmake -B $(BUILD)/aarch64 -G Ninja --log-level=WARNING -DCMAKE_TOOLCHAIN_FILE=cmake/aarch64.cmake \
	    -DTENON_RUNTIME_ONLY=ON -DTENON_STATIC_RUNNER=ON $(CMAKE_FLAGS)
	cmake --build $(BUILD)/aarch64

demo: all
	$(BUILD)/tenon compile $(EXAMPLE)/model.h5 -o $(BUILD)/fashion.tenon --preprocess yolo
	$(BUILD)/tenon run $(BUILD)/fashion.tenon $(EXAMPLE)/boot.png --labels $(EXAMPLE)/labels.txt
	$(BUILD)/tenon quantize $(EXAMPLE)/model.h5 -o $(BUILD)/fashion.int8.onnx --preprocess yolo \
	    --calibration $(EXAMPLE)/calibration
	$(BUILD)/tenon simulate $(EXAMPLE)/model.h5 $(BUILD)/fashion.int8.onnx $(EXAMPLE)/test \
	    --labels-csv $(EXAMPLE)/test.csv --report $(BUILD)/fashion.html

test-programs:
	@scripts/install-packages.sh $(BUILD_PACKAGES) $(TEST_PACKAGES)
	cmake -B $(BUILD) -G Ninja --log-level=WARNING -DTENON_TESTS=ON $(CMAKE_FLAGS)
	cmake --build $(BUILD)

# Each pytest worker loads TensorFlow, so memory limits their number.
test: test-programs $(VENV)/test.installed
	cd $(BUILD) && ctest --parallel $(JOBS) --output-on-failure --no-tests=error
	$(VENV)/bin/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(PYTEST_FLAGS)

# All the slow tests but those with targets of their own, below.
test-slow: test-programs $(VENV)/test.installed
	$(VENV)/bin/python -m pytest --numprocesses auto --maxprocesses 4 -m slow \
	    $(foreach name,arm cortex_m hub_models install*,--ignore-glob='*/test_$(name).py') $(PYTEST_FLAGS)

test-cortex-m: all $(VENV)/test.installed
	@scripts/install-packages.sh $(CORTEX_M_PACKAGES) clang-14
	$(VENV)/bin/python -m pytest --numprocesses auto -m slow tests/python/test_cortex_m.py $(PYTEST_FLAGS)

# Cortex-A76 has the dot product instructions, and Cortex-A53 does not.
test-arm: all aarch64 $(VENV)/test.installed
	@scripts/install-packages.sh qemu-user
	@scripts/arm64-sysroot.sh build/sysroot $(LIBRARY_PACKAGES) libcmocka-dev
	cmake -B $(BUILD)/arm -G Ninja --log-level=WARNING -DCMAKE_TOOLCHAIN_FILE=cmake/aarch64.cmake \
	    -DCMAKE_SYSROOT="$(abspath build/sysroot)" -DTENON_TESTS=ON $(CMAKE_FLAGS)
	cmake --build $(BUILD)/arm --target tenon $(ARM_TESTS)
	cd $(BUILD)/arm && for cpu in cortex-a53 cortex-a76; do \
	    QEMU_CPU=$$cpu ctest --parallel $(JOBS) --output-on-failure --no-tests=error \
	        --tests-regex "$$(echo $(ARM_TESTS) | tr ' ' '|')" || exit; \
	done
	$(VENV)/bin/python -m pytest -m slow tests/python/test_arm.py $(PYTEST_FLAGS)

test-install: all $(VENV)/test.installed $(VENV)/wheel.installed
	@scripts/install-packages.sh $(INSTALL_TEST_PACKAGES)
	$(VENV)/bin/python -m pytest -m slow tests/python/test_install*.py $(PYTEST_FLAGS)

# PyTorch gets an environment of its own, apart from TensorFlow's. So does Optimum, which needs an older Transformers.
test-hub: all
	@scripts/install-packages.sh espeak-ng libgl1 libglib2.0-0
	@scripts/install-python.sh $(VENV)-hub requirements/hub.txt
	@scripts/install-python.sh $(VENV)-optimum requirements/optimum.txt
	OPTIMUM_CLI=$(VENV)-optimum/bin/optimum-cli \
	    $(VENV)-hub/bin/python -m pytest -m slow $(addprefix tests/python/test_,drop_in_clients.py hub_models.py live_torch.py torchvision.py ultralytics.py) $(PYTEST_FLAGS)

fuzz: $(BUILD)/fuzz/kept
	@scripts/install-packages.sh $(BUILD_PACKAGES) $(FUZZ_PACKAGES)
	cmake -B $(BUILD)/fuzz -G Ninja --log-level=WARNING -DCMAKE_C_COMPILER=clang-14 -DTENON_FUZZ=ON $(CMAKE_FLAGS)
	cmake --build $(BUILD)/fuzz --target fuzz_$(TARGET)
	$(VENV)/bin/python fuzz/run.py $(BUILD)/fuzz $(TARGET) -max_total_time=$(SECONDS) $(FUZZ_FLAGS)

# The small files that the tests give to the command or get from it, which seed the fuzzers. ONNX's own cases
# are left out, so that no regression derives from them.
$(BUILD)/fuzz/kept:
	mkdir -p $@.partial
	TENON_KEEP_FILES="$(abspath $@.partial)" $(MAKE) test PYTEST_FLAGS=--ignore=tests/python/test_convert_node_cases.py
	mv $@.partial $@

# clang-tidy needs the build's compile commands and generated headers. Each CPU's kernels are checked for that CPU, with
# its C library's headers, whatever the host is.
cross_lint = --target=$(1) -nostdlibinc -isystem /usr/$(1)/include -std=c11 -fno-caret-diagnostics -I. -Iinclude
lint: test-programs $(VENV)/lint.installed
	@scripts/install-packages.sh $(LINT_PACKAGES)
	$(LIST_FILES) '*.c' '*.h' | xargs clang-format-14 --dry-run --Werror
	$(VENV)/bin/python scripts/check_includes.py
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/ruff check
	$(VENV)/bin/mypy
	shellcheck .ci/run scripts/*.sh
	$(LIST_FILES) '*.c' $(addprefix :!:,$(FIRMWARE) $(X86_SOURCES) $(NEON_SOURCES)) | \
	    xargs -P $(JOBS) -n 1 clang-tidy-14 -p $(BUILD) --quiet --extra-arg=-fno-caret-diagnostics
	@scripts/install-packages.sh libc6-dev-amd64-cross libc6-dev-arm64-cross libnewlib-arm-none-eabi
	echo $(X86_SOURCES) runtime/platform/cpu.c | tr ' ' '\n' | xargs -P $(JOBS) -I {} clang-tidy-14 --quiet {} -- \
	    $(call cross_lint,x86_64-linux-gnu) -march=sapphirerapids
	clang-tidy-14 --quiet $(NEON_SOURCES) runtime/platform/cpu.c -- \
	    $(call cross_lint,aarch64-linux-gnu) -march=armv8.2-a+dotprod
	$(MAKE) -C examples/cortex-m model BUILD="$(abspath $(BUILD))/cortex-m"
	clang-tidy-14 --quiet $(FIRMWARE) runtime/kernels/arm/dsp_integer.c -- --target=thumbv7em-none-eabihf \
	    -mcpu=cortex-m4 -fno-caret-diagnostics -I. -Iinclude -isystem $(BUILD)/cortex-m -isystem /usr/include/newlib

# pnnx asks for PyTorch, which converting ONNX files does not need. Exporting the models does, so it is installed, as
# for test-hub, only when one is missing. Ultralytics' OpenCV needs the two libraries.
bench: all $(VENV)/bench.installed
	@scripts/install-packages.sh time
	@$(VENV)/bin/pip install --quiet --disable-pip-version-check --no-deps --constraint requirements/constraints.txt pnnx
	@$(VENV)/bin/python -m bench.fetch --check || { scripts/install-packages.sh libgl1 libglib2.0-0 && \
	    scripts/install-python.sh $(VENV)-hub requirements/bench-models.txt && $(VENV)-hub/bin/python -m bench.fetch; }
	$(VENV)/bin/python -m bench $(BENCH_FLAGS)

bench-accuracy: all $(VENV)/accuracy.installed
	$(VENV)/bin/python -m bench.accuracy $(BENCH_FLAGS)

bench-frames: all $(VENV)/bench-frames.installed
	$(VENV)/bin/python -m bench.frames $(BENCH_FLAGS)

bench-cortex-m: all $(VENV)/microcontrollers.installed
	@scripts/install-packages.sh $(CORTEX_M_PACKAGES)
	$(VENV)/bin/python -m bench.microcontrollers $(MODELS) $(BENCH_FLAGS)

docs: all
	$(BUILD)/tenon operators > docs/operators.md

clean:
	rm -rf build

$(VENV)/%.installed: $(wildcard requirements/*.txt)
	@scripts/install-python.sh $(VENV) requirements/$*.txt
	@touch $@
