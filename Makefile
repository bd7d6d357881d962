# simprior. `make help` lists the targets.

BUILD  ?= build
CFLAGS ?= -O2 -g
WARN   := -Wall -Wextra -Wpedantic -Wshadow -Wvla -Wno-psabi

ifdef MUJOCO_DIR
MUJOCO_CFLAGS := -isystem $(MUJOCO_DIR)/include
MUJOCO_LIBS   := -L$(MUJOCO_DIR)/lib -Wl,-rpath,$(abspath $(MUJOCO_DIR))/lib
endif
MUJOCO_LIBS += -lmujoco
TOOL_LIBS   := -lcsv -ljansson -lm -pthread

# The headers are plain C99. The tools and tests also use POSIX.
COMPILE := $(CC) -std=c99 $(WARN) $(WERROR) $(MUJOCO_CFLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP
PROGRAM := $(COMPILE) -D_DEFAULT_SOURCE -D_XOPEN_SOURCE=700 -I. -Iexamples

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard $(1)/*.c))
COMMON  := $(BUILD)/libcommon.a

all: $(BUILD)/upn $(BUILD)/gpbo

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(PROGRAM) -c $< -o $@

# Each header is compiled once, as its own translation unit.
$(BUILD)/obj/%.o: %.h
	@mkdir -p $(@D)
	$(COMPILE) -D$(shell echo $* | tr a-z A-Z)_IMPLEMENTATION -x c -c $< -o $@

$(COMMON): $(call objects,examples/common)
	$(RM) $@ && $(AR) rcs $@ $^

$(BUILD)/upn: $(call objects,examples/upn) $(COMMON) $(addprefix $(BUILD)/obj/,upn.o envs.o ksprior.o gp_bo.o)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(MUJOCO_LIBS) $(TOOL_LIBS) -o $@

$(BUILD)/gpbo: $(call objects,examples/gpbo) $(COMMON) $(addprefix $(BUILD)/obj/,ksprior.o gp_bo.o)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(TOOL_LIBS) -o $@

# A test or benchmark is one file, which holds the implementation of each header that it uses.
ENGINE = $(if $(shell grep -l '"envs.h"' $<),$(MUJOCO_LIBS))
SHARED = $(shell grep -q '"common/' $< && echo $(COMMON))
.SECONDEXPANSION:
$(BUILD)/tests/%: tests/%.c $$(shell grep -q '"common/' tests/$$*.c && echo $(COMMON))
	@mkdir -p $(@D)
	$(PROGRAM) $(LDFLAGS) $< $(SHARED) $(ENGINE) -lcmocka $(TOOL_LIBS) -o $@

-include $(shell find $(BUILD)/obj $(BUILD)/tests -name '*.d' 2>/dev/null)
