# libFuzzer on each reader. The Makefile includes this file. Findings go to build/fuzz/.

FUZZ_SECONDS ?= 180
READERS      := policy checkpoint ranker study table log onnx expression
SEEDS_policy     := tests/fixtures/*.upn
SEEDS_checkpoint := tests/fixtures/*.checkpoint
SEEDS_ranker     := tests/fixtures/*.ranker tests/fixtures/*.dqn
SEEDS_study      := tests/fixtures/*.study
SEEDS_table      := tests/fixtures/*.csv
SEEDS_log        := tests/fixtures/*.log
SEEDS_onnx       := tests/fixtures/onnx/*.onnx*
SEEDS_expression := tests/fixtures/*.expressions
.PHONY: fuzz $(addprefix fuzz-,$(READERS))

fuzz: ## Fuzz each reader for FUZZ_SECONDS; `make fuzz-policy` fuzzes one
	@+$(AGAIN) $(addprefix fuzz-,$(READERS))

$(addprefix fuzz-,$(READERS)): fuzz-%:
	@.ci/install tools tests fuzz $(filter onnx,$*)
	@+$(MAKE) --no-print-directory BUILD=$(BUILD)/fuzz/$* CC=clang \
		CFLAGS='$(SANITIZE) -fsanitize=fuzzer-no-link' $(BUILD)/fuzz/$*/fuzz-$*
	@mkdir -p $(BUILD)/fuzz/$*/corpus && cp $(SEEDS_$*) $(BUILD)/fuzz/$*/corpus
	cd $(BUILD)/fuzz/$* && ./fuzz-$* -max_total_time=$(FUZZ_SECONDS) -verbosity=0 -print_final_stats=1 corpus

$(BUILD)/fuzz-study: $(BUILD)/obj/examples/gpbo/study.o $(BUILD)/obj/examples/gpbo/search.o

# libFuzzer links the system's libstdc++, which may be older than the one that MuJoCo runs with.
$(BUILD)/fuzz-expression: private EXTRA_LIBS = $(ENGINE_LIBS) -Wl,--allow-shlib-undefined

$(BUILD)/fuzz-%: tests/fuzz/%.c $(COMMON) $(BUILD)/libsimprior.a
	@$(COMPILE) $(POSIX) $(TEST_FLAGS) -fsanitize=fuzzer $< $(filter %.o,$^) $(filter %.a,$^) $(EXTRA_LIBS) -lcmocka $(TOOL_LIBS) -o $@
