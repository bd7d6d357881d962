# Benchmarks of the fit. The Makefile includes this file.

.PHONY: bench-fit bench-hardware
COVERAGE := $(BUILD)/tests/bench/fit_coverage
$(COVERAGE): $(STAGES)

bench-fit: $(COVERAGE) ## The fit's errors, the honesty of its sds, and its cost
	@for readings in all onboard; do $< examples/trained/hopper5.upn damped 10 $$readings && \
		$< examples/trained/walker5.upn damped 6 $$readings && \
		$< examples/trained/cheetah5.upn damped 3 $$readings || exit; done
	@$< examples/trained/minitaur.upn training 6
	@$< examples/robots/reacher/policy.upn frictionloss=0.03,action_delay=0.02,top_speed=5 10
	@$< examples/robots/quadrotor/policy.upn 'delay=0.01,com:frame[0]=plus0.0005,action_noise=0.002' 10
	@$< examples/robots/quadruped/policy.upn lag=0.005,top_speed=30,delay=0.01 3

bench-hardware: $(BUILD)/upn ## The fit on a real double pendulum, whose logs are in LOGS=FOLDER
	@python3 -B tests/bench/fit_hardware.py $(LOGS)
