# Tests and linters. The Makefile includes this file.

tests_ending  = $(patsubst tests/%.$(1),%,$(wildcard tests/test_*.$(1) tests/*/test_*.$(1)))
C_TESTS      := $(call tests_ending,c)
PYTHON_TESTS := $(filter-out tools/test_upn_mpi,$(call tests_ending,py))
TEST_FLAGS   := -Itests -Itests/support
TOOL_TESTS   := $(filter-out portability/%,$(PYTHON_TESTS))

# MuJoCo 3's mjsan.h is for a sanitized MuJoCo, and gcc cannot compile it.
SANITIZE := -O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all -DMUJOCO_INCLUDE_MJSAN_H_

.PHONY: test test-programs test-mpi sanitize lint lint-format lint-python format
.PRECIOUS: $(BUILD)/tests/%

test: ## Run the tests; `make run-upn/test_math` runs one
	@.ci/install tools tests
	@+$(AGAIN) -O $(addprefix run-,$(PYTHON_TESTS) $(C_TESTS))
	@echo "All tests passed."

test-programs:
	@+$(AGAIN) -O tools $(addprefix $(BUILD)/tests/,$(C_TESTS))

test-mpi: ## Test two local MPI ranks against one
	@.ci/install tools tests mpi
	@+$(AGAIN) BUILD=$(BUILD)/mpi MPI=1 run-tools/test_upn_mpi

# Sanitizers build fastest at -O1, but the tools' nets then run three times as slowly.
$(BUILD)/obj/upn.o: private COMPILE += $(NETS)

sanitize: ## Run the tests under AddressSanitizer and UndefinedBehaviorSanitizer; BRIEF=1 skips the longest
	@+$(AGAIN) -O BUILD=$(BUILD)/sanitize CFLAGS='$(SANITIZE)' NETS=-O2 SLOW_BUILD=1 \
		$(addprefix run-,$(TOOL_TESTS) $(filter-out $(if $(BRIEF),gp_bo/test_calibration),$(C_TESTS)))

# A test or benchmark is one file. It holds the implementation of each header that it defines the
# macro for, and the archives supply the rest. RUN may name an emulator.
$(BUILD)/libsimprior.a: $(HEADERS:%.h=$(BUILD)/obj/%.o)
	@$(RM) $@ && $(AR) rcs $@ $^

$(BUILD)/tests/%: tests/%.c $(COMMON) $(BUILD)/libsimprior.a
	@mkdir -p $(@D) && echo "  cc  $<"
	@$(COMPILE) $(POSIX) $(TEST_FLAGS) $(LDFLAGS) $< $(filter %.o,$^) $(filter $(REPORT) $(STAGES),$^) \
		$(COMMON) $(BUILD)/libsimprior.a -Wl,--as-needed $(ENGINE_LIBS) $(MPI_LIBS) $(EXTRA_LIBS) -lcmocka $(TOOL_LIBS) -o $@

$(addprefix run-,$(C_TESTS)): run-%: $(BUILD)/tests/%
	@$(RUN) $< > $<.log 2>&1 && echo "$*" && tail -n 1 $<.log || { cat $<.log; exit 1; }

run-tools/test_gpbo_processes: tools
run-tools/test_upn_firmware: $(BUILD)/tests/support/episodes
$(BUILD)/tests/support/episodes: $(STAGES)
$(BUILD)/tests/tools/test_paper_baselines: $(filter-out %/main.o,$(call objects,examples/paper))
$(patsubst %,$(BUILD)/tests/tools/test_%,fingerprint fit_page gaps mesh mjcf page paper_baselines report search): $(REPORT) $(STAGES)

$(addprefix run-,$(PYTHON_TESTS) tools/test_upn_mpi): run-%: tools
	@echo "$*" && cd tests/$(*D) && PYTHONPATH="$(CURDIR)/tests/support" python3 -B -m unittest -q $(*F)

C_FILES      := $(HEADERS) $(shell find docs examples packaging tests -name '*.[ch]' -not -path 'tests/fixtures/*')
PYTHON_FILES := $(shell find examples tests -name '*.py')

# It runs twice, since two examples are both called compare.py.
MYPY := mypy --ignore-missing-imports --disallow-untyped-defs --cache-dir $(BUILD)/mypy

lint: ## Run clang-format, clang-tidy, flake8 and mypy
	@.ci/install tools tests lint onnx
	@+$(AGAIN) -O lint-format lint-python $(addprefix tidy-,$(HEADERS) $(filter %.c,$(C_FILES)))

lint-format:
	@clang-format --dry-run -Werror $(C_FILES)

lint-python:
	flake8 examples tests
	@$(MYPY) $(filter-out $(wildcard tests/*/test_*.py) examples/robots/%,$(PYTHON_FILES))
	@$(MYPY) $(filter examples/robots/%,$(PYTHON_FILES))

# Outside the headers, the analyser would spend most of its time inside them again.
SHALLOW := -Xclang -analyzer-config -Xclang max-nodes=25000

# Each robot's program is checked with its own header.
tidy-examples/robots/%/robot.c: $(BUILD)/upn examples/robots/%/policy.upn
	@mkdir -p $(BUILD)/$* && $< export $(lastword $^) -o $(BUILD)/$*/policy.h
	@echo "tidy  $*" && clang-tidy --quiet examples/robots/$*/robot.c -- -std=c99 -I$(BUILD)/$* $(MUJOCO_CFLAGS) 2>/dev/null

tidy-examples/arm/robot.c: $(BUILD)/policy.h
$(BUILD)/policy.h: $(BUILD)/upn
	@$< export tests/fixtures/arm-v1.upn -o $@

$(addprefix tidy-,$(HEADERS) $(filter-out examples/robots/%,$(filter %.c,$(C_FILES)))): tidy-%: $(BUILD)/flags
	@echo "tidy  $*" && clang-tidy --quiet $* -- -x c -std=c99 $(POSIX) $(TEST_FLAGS) -I$(BUILD) $(MUJOCO_CFLAGS) \
		$(if $(filter %.h,$*),$(call macro,$(basename $*)),$(SHALLOW)) 2>/dev/null

format: ## Reformat the C files
	@clang-format -i $(C_FILES)
