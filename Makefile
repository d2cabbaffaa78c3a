# Each target installs and builds whatever it needs. See docs/development.md.

VENV := .venv
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)
# Packages are installed uncompiled, so each module must keep its bytecode when first imported.
unexport PYTHONDONTWRITEBYTECODE
# The package and the C tests are built from the same objects, so they are compiled only once.
export CCACHE_DIR := $(CURDIR)/build/ccache
export CMAKE_C_COMPILER_LAUNCHER = $(shell command -v ccache)
export CMAKE_CXX_COMPILER_LAUNCHER = $(CMAKE_C_COMPILER_LAUNCHER)
PIP := $(VENV)/bin/python -m pip --disable-pip-version-check
DALI := build/dali
PREFIX ?= /usr/local

files = $(shell find $(1) -type f $(2) -not -path '*/__pycache__/*')
PACKAGE_SOURCES := $(call files,include src cli python cmake) CMakeLists.txt pyproject.toml
C_FILES := $(filter-out tests/stored/%, \
	$(call files,include src cli python tests examples benchmarks,-regex '.*\.\(c\|h\|cpp\)'))

.PHONY: demo test test-quick test-c test-python test-install sanitize lint format wheel install clean
.PHONY: lint-quick lint-tidy bench bench-images bench-mix bench-formats bench-tables bench-huge-rows
.PHONY: bench-uneven bench-text bench-detection bench-wide bench-forms bench-dataloader bench-cores
.PHONY: bench-workers bench-stores bench-web bench-video bench-train bench-scale soak minio libcurls test-arm fuzz
.PHONY: wheel-tools pythons reference
.NOTPARALLEL:
.SECONDARY:

demo: $(VENV)/feedline.done
	$(VENV)/bin/python examples/demo.py $(if $(DATA),"$(DATA)")

test: test-c test-python

# $(call c_tests,FOLDER,CMAKE OPTIONS,LAUNCHER,CTEST OPTIONS)
define c_tests
	$(VENV)/bin/cmake -S . -B $(1) -G Ninja -DFEEDLINE_TESTS=ON $(2) --log-level=WARNING
	$(VENV)/bin/cmake --build $(1)
	$(3) $(VENV)/bin/ctest --test-dir $(1) --output-on-failure --parallel 4 $(4)
endef

test-c: $(VENV)/build.done
	$(call c_tests,build/c)

# A server that checks S3's signatures. Without it the tests use moto, which does not.
minio:
	@test -x build/minio/bin/minio || command -v minio >/dev/null || \
		micromamba create -qy -p $(CURDIR)/build/minio -c conda-forge minio-server || \
		echo "MinIO comes from conda-forge, through micromamba; going on without it."

# The tests also read S3 through Ubuntu 22.04's libcurl, and through the newest.
libcurls: build/libcurl/7.81 build/libcurl/newest
build/libcurl/%:
	@micromamba create -qy -p $(CURDIR)/$@ -c conda-forge libcurl$(filter-out =newest,=$*) || \
		echo "Other libcurls come from conda-forge, through micromamba; going on without them."

# By default, files with few tests run last. Here those are the slowest, and would idle one core.
PYTEST := scripts/offline $(VENV)/bin/python -m pytest -n 2 --dist loadfile --no-loadscope-reorder

test-python: $(VENV)/feedline.done $(VENV)/test.done $(VENV)/tf-keras.done
	$(PYTEST) tests/python

# test-quick runs all but these and the tests of real data, to stay under 90 s on two cores.
SLOW_C_TESTS := test_faults
SLOW_PYTHON_TESTS := advice compositions dropin frameworks programs stores trainer transforms \
	video workers \
	collation/test_buckets.py collation/test_collate_fn.py images/test_augmentations.py \
	images/test_pixels.py loading/test_chosen_rows.py loading/test_device.py loading/test_faults.py \
	loading/test_limits.py loading/test_process.py sources/test_csv_sharing.py \
	sources/test_json_shares.py sources/test_nested.py sources/test_parquet_shuffle.py \
	sources/test_tokens.py verbs/test_flat_map.py verbs/test_kept_rows.py verbs/test_long_mix.py \
	verbs/test_shared_rows.py
WITHOUT_REAL_DATA := env -u FEEDLINE_TEST_DATA

test-quick: $(VENV)/build.done $(VENV)/feedline.done $(VENV)/test.done
	$(call c_tests,build/c,,$(WITHOUT_REAL_DATA),--exclude-regex '$(SLOW_C_TESTS)')
	$(WITHOUT_REAL_DATA) $(PYTEST) tests/python $(SLOW_PYTHON_TESTS:%=--ignore tests/python/%)

# The wheel is tried with the oldest Python and the system's libraries, and with the newest of both.
pythons: build/pythons/oldest build/pythons/newest
build/pythons/oldest: PACKAGES := python=3.11
build/pythons/newest: PACKAGES := python=3.15 ffmpeg=9 libavif16 libtiff libcurl
build/pythons/%:
	@micromamba create -qy -p $(CURDIR)/$@ -c conda-forge $(PACKAGES) || \
		echo "Other Pythons come from conda-forge, through micromamba; going on without them."

test-install: wheel pythons $(VENV)/feedline.done $(VENV)/test.done
	$(VENV)/bin/python -m pytest tests/install

# The second build also shows that plain C is enough. ThreadSanitizer cannot cope with the address
# randomisation of recent kernels, and has nothing to find in the single-threaded codec tests.
SANITIZED := -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS=-O1
COMMA := ,
sanitize: $(VENV)/build.done
	$(call c_tests,build/asan,$(SANITIZED) -DFEEDLINE_SANITIZE=address$(COMMA)undefined)
	$(call c_tests,build/tsan,$(SANITIZED) -DFEEDLINE_SANITIZE=thread -DFEEDLINE_SIMD=OFF, \
		$(WITHOUT_REAL_DATA) $(shell setarch -R true 2>/dev/null && echo setarch -R))

# The NEON kernels against plain C, under emulation.
ARM_KERNELS := $(filter-out %_sse2.c %_avx2.c %_avx512.c,$(wildcard src/kernels/*_*.c src/kernels/*/*_*.c)) \
	src/kernels/dispatch.c src/image/jpeg/tables.c
test-arm:
	scripts/need-packages gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user libxxhash-dev
	mkdir -p build
	aarch64-linux-gnu-gcc -std=gnu11 -O3 -ffp-contract=off -fno-trapping-math \
		-Wall -Wextra -Wconversion -Werror \
		-Wno-unused-parameter -Wno-missing-field-initializers -DFL_HAVE_NEON -Iinclude -Isrc \
		tests/c/test_kernels.c $(ARM_KERNELS) -static -o build/test_kernels_arm
	qemu-aarch64 build/test_kernels_arm

FUZZ_SECONDS ?= 900
FUZZ_TARGETS ?= coco jpeg png webp exif bmp tiff netpbm gif avif parquet snappy csv tar listing hub \
	profile timeline index state preprocessor timm npy tokens json text yolo
fuzz: $(VENV)/feedline.done $(VENV)/test.done
	scripts/need-packages clang libclang-rt-dev
	CC=clang CXX=clang++ $(VENV)/bin/cmake -S . -B build/fuzz -G Ninja -DFEEDLINE_TESTS=ON \
		$(SANITIZED) -DFEEDLINE_SANITIZE=address,undefined,fuzzer-no-link --log-level=WARNING
	$(VENV)/bin/cmake --build build/fuzz --target fuzz feedline_video
	$(VENV)/bin/python tests/fuzz/seeds.py build/fuzz/corpus
	scripts/fuzz $(FUZZ_SECONDS) $(FUZZ_TARGETS)

lint: lint-quick lint-tidy

lint-quick: $(VENV)/build.done $(VENV)/lint.done
	@$(VENV)/bin/clang-format --dry-run --Werror $(C_FILES)
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/ruff check .
	$(VENV)/bin/mypy
	scripts/check-layers

lint-tidy: $(VENV)/build.done $(VENV)/lint.done
	@scripts/clang-tidy $(filter-out %.h,$(C_FILES))

reference: $(VENV)/created.done
	scripts/write-reference

format: $(VENV)/lint.done
	@$(VENV)/bin/clang-format -i $(C_FILES)
	$(VENV)/bin/ruff check --fix-only --quiet .
	$(VENV)/bin/ruff format .

bench: bench-images bench-forms bench-dataloader bench-train bench-detection bench-wide bench-video \
	bench-tables bench-uneven bench-text bench-huge-rows bench-formats bench-stores bench-web \
	bench-workers bench-mix bench-cores bench-scale

.PHONY: peers
peers: $(VENV)/feedline.done $(VENV)/bench.done
	@$(PIP) install -q -r requirements/peers.txt || echo "Some peers will be listed as missing."
	@test -d $(DALI) || micromamba create -qy -p $(CURDIR)/$(DALI) -c conda-forge nvidia-dali-python || \
		echo "DALI comes from conda-forge, through micromamba; it will be listed as missing."

IMAGES = $(or $(DATA),$(if $(FEEDLINE_TEST_DATA),$(FEEDLINE_TEST_DATA)/imagenet))
TRAIN = scripts/offline $(VENV)/bin/python benchmarks/train.py $(if $(IMAGES),--copies-of "$(IMAGES)") \
	--train-rows 2048 --batch-size 64 --seconds 3 --tune
bench-train: peers
	$(TRAIN) --loaders feedline torch torch_tensors ray_data tf_data dali spdl turboloader \
		--dali-python $(DALI)/bin/python --json build/train.json --chart build/train.svg
	$(TRAIN) --loaders feedline torch torch_tensors --recipe reference
	$(TRAIN) --loaders feedline torch torch_tensors --recipe simclr --train-rows 1024
	$(TRAIN) --loaders feedline timm timm_no_prefetcher --recipe deit

bench-images: peers
	@test -n "$(IMAGES)" || \
		{ echo "Name class folders of JPEGs: make bench DATA=imagenet/val"; exit 2; }
	$(VENV)/bin/python benchmarks/image_folder.py "$(IMAGES)" \
		--dali-python $(DALI)/bin/python --json build/image_folder.json --chart build/speed.svg

bench-forms: peers
	$(VENV)/bin/python benchmarks/image_forms.py "$(IMAGES)" --dali-python $(DALI)/bin/python

bench-dataloader: $(VENV)/feedline.done $(VENV)/bench.done
	scripts/offline $(VENV)/bin/python benchmarks/dataloader.py rates $(if $(IMAGES),"$(IMAGES)")
	scripts/offline $(VENV)/bin/python benchmarks/dataloader.py accuracy

bench-cores: $(VENV)/feedline.done $(VENV)/bench.done
	$(VENV)/bin/python benchmarks/cores.py --cases png jpeg tar parquet photographs --repeats 3

bench-mix: $(VENV)/feedline.done $(VENV)/bench.done test-c
	scripts/offline $(VENV)/bin/python benchmarks/mix.py build/c/mix_order

bench-formats: $(VENV)/feedline.done $(VENV)/bench.done minio
	scripts/offline $(VENV)/bin/python benchmarks/formats.py "$(IMAGES)"

bench-stores: $(VENV)/feedline.done $(VENV)/bench.done minio
	scripts/offline $(VENV)/bin/python benchmarks/stores.py "$(IMAGES)"

bench-web: $(VENV)/feedline.done $(VENV)/bench.done
	scripts/offline $(VENV)/bin/python benchmarks/web.py "$(IMAGES)"

bench-workers: $(VENV)/feedline.done $(VENV)/bench.done
	scripts/offline $(VENV)/bin/python benchmarks/workers.py "$(IMAGES)"

bench-tables: $(VENV)/feedline.done $(VENV)/bench.done
	scripts/offline $(VENV)/bin/python benchmarks/tables.py
	scripts/offline $(VENV)/bin/python benchmarks/table_ranks.py

bench-uneven: $(VENV)/feedline.done $(VENV)/bench.done
	scripts/offline $(VENV)/bin/python benchmarks/uneven.py

bench-text: peers
	scripts/offline $(VENV)/bin/python benchmarks/text.py
	scripts/offline $(VENV)/bin/python benchmarks/token_files.py

COCO ?= $(FEEDLINE_TEST_DATA)/coco
bench-detection: $(VENV)/feedline.done $(VENV)/bench.done
	scripts/offline $(VENV)/bin/python benchmarks/annotations.py
	scripts/offline $(VENV)/bin/python benchmarks/detection.py "$(COCO)"

bench-wide: $(VENV)/feedline.done $(VENV)/bench.done
	scripts/offline $(VENV)/bin/python benchmarks/wide_images.py

bench-huge-rows: $(VENV)/feedline.done $(VENV)/bench.done
	scripts/offline $(VENV)/bin/python benchmarks/huge_rows.py

bench-video: $(VENV)/feedline.done $(VENV)/bench.done
	$(CC) -O2 benchmarks/clips/bare_ffmpeg.c -o build/bare_ffmpeg -lavformat -lavcodec -lavutil
	scripts/offline $(VENV)/bin/python benchmarks/video.py \
		"$(or $(VIDEO),$(FEEDLINE_TEST_DATA)/video/nasa_13013.mp4)" build/bare_ffmpeg

bench-scale: $(VENV)/feedline.done $(VENV)/bench.done
	$(VENV)/bin/python benchmarks/scale.py $(if $(IMAGES),"$(IMAGES)")

soak: $(VENV)/feedline.done $(VENV)/bench.done
	scripts/offline $(VENV)/bin/python benchmarks/soak.py

wheel: wheel-tools $(VENV)/build.done $(VENV)/wheel.done
	scripts/build-wheel build/wheel-tools

# If this fails, scripts/build-wheel says so, and builds for this system.
wheel-tools: build/wheel-tools/done
build/wheel-tools/done: scripts/fetch-wheel-tools
	-scripts/fetch-wheel-tools $(@D)

install: $(VENV)/build.done
	$(VENV)/bin/cmake -S . -B build/install -G Ninja -DCMAKE_INSTALL_PREFIX="$(PREFIX)"
	$(VENV)/bin/cmake --build build/install --target install

clean:
	rm -rf build dist $(VENV)

$(VENV)/created.done: scripts/set-up
	scripts/set-up $(VENV)
	$(PIP) install -q uv
	touch $@

# uv unpacks the frameworks several times faster, but only pip knows of a mirror in pip's settings.
$(VENV)/%.done: requirements/%.txt $(VENV)/created.done
	$(VENV)/bin/uv pip install -q --python $(VENV)/bin/python $(PIP_FLAGS) -r $< || \
		$(PIP) install -q --no-compile $(PIP_FLAGS) -r $<
	touch $@

# It would bring in the GPU build of TensorFlow, over the other.
$(VENV)/tf-keras.done: PIP_FLAGS := --no-deps

$(VENV)/feedline.done: $(PACKAGE_SOURCES) $(VENV)/build.done
	$(PIP) install -q --no-build-isolation --no-deps --config-settings=build-dir=build/python .
	touch $@
