# The trainer's defaults on robots that they were not chosen on. The Makefile includes this file.

SEEDS ?= 1 2 3
.PHONY: bench-unseen

bench-unseen: $(BUILD)/upn ## A hexapod's and a long arm's mean error, untrained and with the default trainer
	@for robot in hexapod long_arm; do for seed in $(SEEDS); do for steps in 1 1e6; do \
		policy=$(BUILD)/unseen-$$robot-$$seed-$$steps.upn; \
		[ -e $$policy ] || $< train --task tests/bench/unseen/$$robot.yaml --seed $$seed --steps $$steps \
			-o $$policy >/dev/null 2>&1 || exit; \
		printf '%s, seed %s, %s steps: ' $$robot $$seed $$steps; \
		$< eval $$policy --episodes 50 --measure error --json | jq -c '{error: .measures.error, ended_early}'; \
	done; done; done
