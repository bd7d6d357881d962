# CPU time to a policy. The Makefile includes this file.
#
#   ROWS='hopper ant'   only these stages        RESULTS=DIR    measure afresh, into this folder
#   SEEDS=1             fewer seeds than three, for a first look
#   MODELS=DIR          holds Gymnasium and MuJoCo Menagerie, at any depth
#   RELEASED=UPN, BEFORE=UPN   the baselines' tools, if they are already built
#   PEER=PYTHON         one that has Stable-Baselines3, Gymnasium and MuJoCo

RELEASED ?= $(BUILD)/baselines/e8f5ce4/build/upn
BEFORE   ?= $(BUILD)/baselines/c958abf/build/upn
PEER     ?= $(PEERS)/bin/python
TIME      = python3 -B tests/bench/policy_time.py $(RESULTS:%=--results %) $(MODELS:%=--models %) \
	$(SEEDS:%=--seeds %)
.PHONY: bench-time bench-time-peer bench-time-floors bench-time-tables

bench-time: tools $(RELEASED) $(BEFORE) ## CPU time to the return that earlier versions reach
	@.ci/install time
	@$(TIME) --released $(RELEASED) --before $(BEFORE) robots $(ROWS)

bench-time-peer: $(PEER) ## The same for Stable-Baselines3 on Hopper, after bench-time
	@$(TIME) --peer $(PEER) peer

bench-time-floors: tools $(BUILD)/tests/bench/bare ## Training against a bare mj_step loop; memory
	@.ci/install time
	@$(TIME) floors $(ROWS)

bench-time-tables: ## Print what those three have measured
	@$(TIME) tables

$(BUILD)/tests/bench/bare: $(STAGES)

# An earlier commit's tool, on the same MuJoCo.
$(BUILD)/baselines/%/build/upn: | $(BUILD)/flags
	@mkdir -p $(BUILD)/baselines/$* && git archive $* | tar -x -C $(BUILD)/baselines/$*
	@$(MAKE) --no-print-directory -C $(BUILD)/baselines/$* BUILD=build MUJOCO_DIR=$(abspath $(MUJOCO)) \
		LDFLAGS="$(LDFLAGS) -Wl,-rpath,$$(cat $(MUJOCO)/folder)" build/upn
