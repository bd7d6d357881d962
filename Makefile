# simprior. `make help` lists the targets.
#
#   MUJOCO_DIR=DIR  use this MuJoCo, and no other       MPI=1      share work between MPI ranks
#   BUILD=DIR       build somewhere else than build/    CC, CFLAGS, LDFLAGS as usual

BUILD  ?= build
CFLAGS ?= -O2 -g
WARN   := -Wall -Wextra -Wpedantic -Wshadow -Wvla -Wno-psabi
JOBS   := $(shell getconf _NPROCESSORS_ONLN)
AGAIN   = $(MAKE) --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(JOBS))
export BUILD CC CPPFLAGS LDFLAGS MUJOCO_DIR
unexport LD_RUN_PATH

# packaging/mujoco.sh links the MuJoCo that it finds into this folder.
MUJOCO        := $(BUILD)/mujoco-view
MUJOCO_CFLAGS := -isystem $(MUJOCO)/include
MUJOCO_RPATH   = "$$(cat $(MUJOCO)/folder)"
ENGINE_LIBS    = $(MUJOCO)/lib/libmujoco.* -Wl,-rpath,$(MUJOCO_RPATH) -lchipmunk
TOOL_LIBS     := -lcsv -ljansson -lm -pthread

ifeq ($(MPI),1)
MPI_CFLAGS := -DSIMPRIOR_MPI $(addprefix -isystem ,$(shell mpicc --showme:incdirs))
MPI_LIBS   := $(shell mpicc --showme:link)
endif

# The headers are plain C99. The tools and tests also use POSIX.
POSIX   := -D_DEFAULT_SOURCE -D_XOPEN_SOURCE=700 -I. -Iexamples
COMPILE := $(CC) -std=c99 $(WARN) $(WERROR) $(MUJOCO_CFLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP
HEADERS := upn.h envs.h ksprior.h gp_bo.h
COMMON  := $(BUILD)/libcommon.a
REPORT  := $(BUILD)/libreport.a
STAGES  := $(BUILD)/libpipeline.a
objects  = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard $(1)/*.c))
macro    = -D$(shell echo $(1) | tr a-z A-Z)_IMPLEMENTATION

.PHONY: all tools mujoco demo paper-locomotion paper-bandits paper-mso paper-falls paper-logged clean help FORCE
.DELETE_ON_ERROR:

all: ## Build build/upn, build/gpbo and build/paper
	@.ci/install --check tools
	@+$(AGAIN) tools

tools: $(BUILD)/upn $(BUILD)/gpbo $(BUILD)/paper
	@:

mujoco: ## Install MuJoCo 3 into .mujoco/, unless the machine has one
	@.ci/install tools

demo: ## From nothing to a report on Hopper
	@.ci/install tools
	@+$(AGAIN) tools
	@$(RM) -r $(BUILD)/demo
	$(BUILD)/upn run --env hopper --points 100 --worlds 50 -o $(BUILD)/demo

# The finished studies are in RECORDS, and their policies in examples/trained. Any other size gets a
# folder of its own.
RECORDS := examples/paper/records
DIR      = $(if $(QUICK)$(STEPS),$(BUILD)/study$(if $(QUICK),-quick)$(STEPS:%=-%),$(RECORDS))
PLACES   = $(DIR) $(if $(filter $(RECORDS),$(DIR:%/=%)),--policies examples/trained)

paper-locomotion: ## Paper 1's study; DIR=new runs it afresh, STEPS=2e8 in full, QUICK=1 in seconds
	@.ci/install tools
	@+$(AGAIN) tools
	@$(BUILD)/paper locomotion $(PLACES) $(if $(QUICK),--quick) $(STEPS:%=--steps %) -o $(BUILD)/locomotion.html

paper-bandits: ## Its study of Bowling and Basketball; DIR, STEPS and QUICK as above
	@.ci/install tools
	@+$(AGAIN) tools
	@$(BUILD)/paper bandits $(PLACES) $(if $(QUICK),--quick) $(STEPS:%=--steps %) -o $(BUILD)/bandits.html

paper-mso: ## Paper 2's study of the Minitaur; DIR, STEPS and QUICK as above
	@.ci/install tools
	@+$(AGAIN) tools
	@$(BUILD)/paper mso $(DIR) $(if $(QUICK),--quick) $(STEPS:%=--steps %) -o $(BUILD)/mso.html

paper-falls: ## Where the shipped Minitaur stays up; DIR and QUICK as above
	@.ci/install tools
	@+$(AGAIN) tools
	@$(BUILD)/paper falls $(PLACES) $(if $(QUICK),--quick)

paper-logged: ## What one logged trial gives with `fit`; DIR=new runs it afresh, in three hours of one core
	@.ci/install tools
	@+$(AGAIN) tools
	@$(BUILD)/paper logged $(DIR)/logged

clean: ## Remove build/
	$(RM) -r $(BUILD)

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/\1|\2/p' Makefile */*.mk tests/*/*.mk | \
		awk -F'|' '{ printf "  make %-17s %s\n", $$1, $$2 }'

# Other flags, or another MuJoCo, mean other objects. This file changes only when they do.
$(BUILD)/flags: FORCE
	@packaging/mujoco.sh choose $(MUJOCO)
	@echo '$(filter-out -Werror,$(COMPILE)) $(LDFLAGS) $(MPI_LIBS)' | cat - $(MUJOCO)/chosen > $@.new
	@cmp -s $@.new $@ && $(RM) $@.new || mv $@.new $@

$(BUILD)/obj/%.o: %.c $(BUILD)/flags
	@mkdir -p $(@D) && echo "  cc  $<"
	@$(COMPILE) $(POSIX) $(MPI_CFLAGS) -c $< -o $@

# Each header is compiled once, as its own translation unit.
$(HEADERS:%.h=$(BUILD)/obj/%.o): $(BUILD)/obj/%.o: %.h $(BUILD)/flags
	@mkdir -p $(@D) && echo "  cc  $<"
	@$(COMPILE) $(call macro,$*) -x c -c $< -o $@

# The pages' script is compiled in, as an array of its bytes.
$(BUILD)/obj/animation_script.o: examples/report/animation.js $(BUILD)/flags
	@mkdir -p $(@D) && echo "  cc  $<"
	@{ echo 'const char animation_script[] = {'; od -An -v -td1 $< | sed 's/[0-9][0-9]*/&,/g'; echo '0};'; } | \
		$(CC) $(CFLAGS) -x c -c - -o $@

$(COMMON): $(call objects,examples/common)
$(REPORT): $(call objects,examples/report) $(BUILD)/obj/animation_script.o
$(STAGES): $(call objects,examples/pipeline)
$(COMMON) $(REPORT) $(STAGES):
	@$(RM) $@ && $(AR) rcs $@ $^

UPN_OBJECTS := $(call objects,examples/upn) $(call objects,examples/firmware) $(call objects,examples/play)
UPN_LIBS    := -lyaml -ldl
$(BUILD)/upn $(BUILD)/installed/upn: $(UPN_OBJECTS)
$(BUILD)/upn $(BUILD)/installed/upn: private TOOL_LIBS += $(UPN_LIBS)
$(BUILD)/paper: $(call objects,examples/paper)
$(BUILD)/upn $(BUILD)/installed/upn $(BUILD)/paper: $(HEADERS:%.h=$(BUILD)/obj/%.o) $(REPORT) $(STAGES) $(COMMON)
	@mkdir -p $(@D) && echo "  ld  $@"
	@$(CC) $(CFLAGS) $(LDFLAGS) $(filter %.o,$^) $(filter %.a,$^) $(ENGINE_LIBS) $(MPI_LIBS) $(TOOL_LIBS) -o $@

$(BUILD)/gpbo: $(addprefix $(BUILD)/obj/,gp_bo.o ksprior.o upn.o) $(call objects,examples/gpbo) $(REPORT) $(COMMON)
	@echo "  ld  $@"
	@$(CC) $(CFLAGS) $(LDFLAGS) $^ $(TOOL_LIBS) -o $@

$(BUILD)/worlds.html: $(BUILD)/obj/docs/worlds_picture.o $(BUILD)/obj/gp_bo.o $(REPORT) $(COMMON) $(BUILD)/obj/upn.o
	@$(CC) $(CFLAGS) $(LDFLAGS) $^ $(TOOL_LIBS) -o $(basename $@) && $(basename $@) > $@

docs/pictures/quadruped.gif: $(BUILD)/upn examples/robots/quadruped/policy.upn
	$< play $(lastword $^) --command 'stick=-0.4:1.2,-0.5:0.5,-1:1@2' --episode 2 --seconds 6 --size 400x224 -o $@

include examples/onnx/onnx.mk packaging/install.mk tests/tests.mk $(wildcard tests/*/*.mk)
-include $(shell find $(BUILD)/obj $(BUILD)/tests -name '*.d' 2>/dev/null)
