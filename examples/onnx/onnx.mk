# ONNX, if protobuf-c and ONNX's schema are installed; ONNX=no builds without it. The Makefile
# includes this file. The code that reads and writes the schema's messages is generated from it.

ONNX_PREFIXES := $(CONDA_PREFIX) /usr/local /opt/homebrew /usr
ONNX_PROTO    ?= $(firstword $(wildcard $(ONNX_PREFIXES:%=%/include/onnx/onnx.proto)))
ONNX          ?= $(if $(ONNX_PROTO),$(shell command -v protoc-c >/dev/null && \
	echo | $(CC) $(CPPFLAGS) -include protobuf-c/protobuf-c.h -E - >/dev/null 2>&1 && echo yes))

ONNX_ABSENT  := $(BUILD)/obj/examples/onnx/absent.o
ONNX_PRESENT := $(filter-out $(ONNX_ABSENT),$(call objects,examples/onnx))
SCHEMA       := $(BUILD)/schema

ifeq ($(ONNX),yes)
ONNX_OBJECTS := $(ONNX_PRESENT) $(SCHEMA)/onnx.pb-c.o
ONNX_LIBS    := -lprotobuf-c
else
ONNX_OBJECTS := $(ONNX_ABSENT)
endif

$(SCHEMA)/onnx.pb-c.h: $(ONNX_PROTO)
	@.ci/install --check $(if $<,,onnx)
	@mkdir -p $(@D) && echo "  gen $@"
	@protoc-c --c_out=$(@D) -I$(<D) $(<F)

$(SCHEMA)/onnx.pb-c.o: $(SCHEMA)/onnx.pb-c.h $(BUILD)/flags
	@$(CC) $(CPPFLAGS) $(CFLAGS) -c $(@:.o=.c) -o $@

$(ONNX_PRESENT) $(ONNX_PRESENT:$(BUILD)/obj/%.o=tidy-%.c): $(SCHEMA)/onnx.pb-c.h
$(ONNX_PRESENT) $(ONNX_PRESENT:$(BUILD)/obj/%.o=tidy-%.c): private POSIX += -isystem $(SCHEMA)

# This file changes only when the choice does, so that `upn` is then linked again. Tests read it.
$(BUILD)/onnx-objects: FORCE
	@mkdir -p $(@D) && echo $(ONNX_OBJECTS) | cmp -s - $@ || echo $(ONNX_OBJECTS) > $@

$(BUILD)/upn $(BUILD)/installed/upn: $(ONNX_OBJECTS) $(BUILD)/onnx-objects
$(BUILD)/upn $(BUILD)/installed/upn: private TOOL_LIBS += $(ONNX_LIBS)
