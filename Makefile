# Meson does the building. These targets also install what they need, and say so.

PREFIX ?= /usr/local
# The system's interpreter, which any user can read: the tests also run as an unprivileged one.
PYTHON ?= $(firstword $(wildcard /usr/bin/python3) python3)

RELEASE := build/release/src/cloche
SANITIZED := build/sanitized/src/cloche
DOUBLE := tests/hostile/cloche-with-double
VENV := .venv/bin
DIST_VENV := build/dist-venv
C_FILES = $(shell find src tests -name '*.[ch]')
FUZZ_FILES = $(shell find fuzz -name '*.[ch]')
FORMATTED = $(C_FILES) $(FUZZ_FILES) include/cloche.h examples/embed.c

# Meson uses ccache where it is installed. This lets builds in different folders share their work.
export CCACHE_NOHASHDIR := 1

# $(call configure,NAME,OPTIONS) sets up build/NAME once.
configure = test -f build/$(1)/build.ninja || meson setup build/$(1) $(2)

.PHONY: build demo test test-unprivileged test-sanitized test-backends test-adapters test-mcp \
	test-forked test-serve test-ray test-vm test-packages test-fresh test-faults test-hostile \
	test-builds compat compat-quick fuzz fuzz-long bench bench-scaling aarch64 lint lint-workflow \
	format install dist clean

build:
	@scripts/setup.sh build
	@$(call configure,release,--prefix=$(PREFIX))
	@ninja -C build/release

demo: build
	@scripts/setup.sh apparmor $(RELEASE)
	@CLOCHE_BINARY=$(RELEASE) PYTHONPATH=python $(PYTHON) -B examples/invoices.py

test-builds:
	@scripts/setup.sh test
	@$(MAKE) --no-print-directory build .venv/ready
	@$(call configure,sanitized,-Dtests=true -Db_sanitize=address$(COMMA)undefined -Db_lundef=false)
	@ninja -C build/sanitized
	@scripts/setup.sh apparmor $(RELEASE) $(SANITIZED)

test: test-builds
	@$(VENV)/python scripts/run_tests.py c caller -- $(PYTEST_ARGS)

test-unprivileged test-sanitized test-forked: test-builds
	@$(VENV)/python scripts/run_tests.py $(@:test-%=%)

test-backends: test-builds
	@scripts/setup.sh backends
	@$(VENV)/python tests/images.py
	@$(VENV)/python scripts/run_tests.py backends backends-sanitized

test-adapters: test-builds
	@scripts/setup.sh backends
	@tests/adapters/run.sh

test-mcp: test-builds
	@tests/mcp_peers/run.sh

test-serve: test-builds
	@scripts/setup.sh serve
	@tests/serve_peers/run.sh

test-ray: test-builds
	@tests/ray_cluster/run.sh

test-vm: build
	@scripts/setup.sh vm
	@$(MAKE) --no-print-directory .venv/ready
	@tests/vm/run.sh

test-packages:
	@scripts/setup.sh packages
	@$(MAKE) --no-print-directory .venv/ready
	@$(VENV)/python scripts/run_tests.py packages -- $(PYTEST_ARGS)

test-fresh:
	@scripts/setup.sh fresh
	@PYTHONPATH=tests $(PYTHON) -B tests/packages/fresh.py $(if $(KEEP),--keep) -- $(PYTEST_ARGS)

test-faults: test-builds
	@scripts/setup.sh backends
	@tests/faults/run.sh

test-hostile: test-builds
	@scripts/setup.sh backends
	@$(call configure,hostile,-Dtests=true)
	@ninja -C build/hostile $(DOUBLE)
	@ninja -C build/sanitized $(DOUBLE)
	@scripts/setup.sh apparmor build/hostile/$(DOUBLE) build/sanitized/$(DOUBLE)
	@$(VENV)/python scripts/run_tests.py hostile -- $(PYTEST_ARGS)

compat compat-quick: build
	@scripts/setup.sh compat
	@$(MAKE) --no-print-directory .venv/ready
	@scripts/setup.sh apparmor $(RELEASE)
	@$(VENV)/python -B tests/compat/compare.py $(if $(findstring quick,$@),--quick)

fuzz:
	@scripts/setup.sh fuzz
	@fuzz/run.sh

fuzz-long:
	@scripts/setup.sh fuzz
	@fuzz/run.sh long

bench: build
	@scripts/setup.sh bench
	@$(MAKE) --no-print-directory .venv/ready
	@bench/run.sh

bench-scaling: build
	@$(MAKE) --no-print-directory .venv/ready
	@$(VENV)/python -B bench/scaling.py
	@$(VENV)/python -B bench/refusals.py

aarch64:
	@scripts/setup.sh aarch64
	@scripts/cross_build.sh

lint:
	@scripts/setup.sh lint
	@$(MAKE) --no-print-directory .venv/ready
	@export CC=clang; $(call configure,lint,-Dtests=true -Dwerror=true -Dbuildtype=debug)
	@ninja -C build/lint
	clang-format --dry-run --Werror $(FORMATTED)
	@echo clang-tidy
	@echo $(filter %.c,$(C_FILES)) | xargs -n 4 -P $(shell nproc) clang-tidy --quiet -p build/lint
	@echo $(filter %.c,$(FUZZ_FILES)) | xargs -n 4 -P $(shell nproc) \
		sh -c 'clang-tidy --quiet --header-filter=fuzz/ "$$@" -- -std=gnu17 -D_GNU_SOURCE -Isrc -Ifuzz' clang-tidy
	$(VENV)/ruff format --check
	$(VENV)/ruff check
	$(VENV)/mypy

lint-workflow:
	@scripts/setup.sh actionlint
	PATH="$$PATH:$(CURDIR)/build/actionlint/bin" actionlint examples/github-actions.yml

format:
	@scripts/setup.sh lint
	@$(MAKE) --no-print-directory .venv/ready
	clang-format -i $(FORMATTED)
	$(VENV)/ruff format

install: build
	@meson introspect --buildoptions build/release | grep -qF '"value": "$(PREFIX:%/=%)"' || \
		meson configure build/release --prefix='$(PREFIX)'
	meson install -C build/release --destdir='$(abspath $(DESTDIR))'
	@case '$(DESTDIR):$(PREFIX:%/=%)' in :/usr | :/usr/local) PATH="$$PATH:/sbin" ldconfig ;; esac

dist:
	@scripts/setup.sh dist
	@$(MAKE) --no-print-directory $(DIST_VENV)/ready
	@$(DIST_VENV)/bin/python -B scripts/dist.py dist

clean:
	rm -rf build dist .venv

COMMA := ,

.venv/ready: requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(VENV)/pip install --quiet -r $<
	@touch $@

$(DIST_VENV)/ready: packaging/requirements.txt
	$(PYTHON) -m venv $(DIST_VENV)
	$(DIST_VENV)/bin/pip install --quiet -r $<
	@touch $@
