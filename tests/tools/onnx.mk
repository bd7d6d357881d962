# The tests of ONNX. The Makefile includes this file.

# The same `upn`, as a machine without protobuf-c builds it.
run-tools/test_upn_import: $(BUILD)/tests/upn-without-onnx
$(BUILD)/tests/upn-without-onnx: $(UPN_OBJECTS) $(ONNX_ABSENT) $(HEADERS:%.h=$(BUILD)/obj/%.o) $(REPORT) $(STAGES) $(COMMON)
	@mkdir -p $(@D) && $(CC) $(CFLAGS) $(LDFLAGS) $^ $(ENGINE_LIBS) $(MPI_LIBS) $(TOOL_LIBS) $(UPN_LIBS) -o $@

# These need ONNX Runtime or Gymnasium, which `.ci/install peers` puts in .peers/ with their Python.
run-tools/test_upn_onnx: $(BUILD)/tests/support/episodes
run-tools/test_upn_onnx run-portability/test_gymnasium: private export PATH := $(CURDIR)/.peers/bin:$(PATH)
run-portability/test_gymnasium: $(BUILD)/libsimprior.so

$(BUILD)/fuzz-onnx: $(ONNX_OBJECTS) $(STAGES)
$(BUILD)/fuzz-onnx: private EXTRA_LIBS = $(STAGES) $(COMMON) $(BUILD)/libsimprior.a $(ONNX_LIBS) $(ENGINE_LIBS) -Wl,--allow-shlib-undefined
