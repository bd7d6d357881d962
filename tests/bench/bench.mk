# Benchmarks. The Makefile includes this file. Those that take times need a quiet machine.

BENCH  := $(BUILD)/tests/bench
PEERS  := $(abspath $(BUILD))/peers
PYTHON := $(PEERS)/bin/python -B
.PHONY: bench bench-cores bench-mso bench-search bench-table-size bench-machines bench-calibration bench-thin bench-commands bench-peers peers \
	peers-gemm peers-ppo peers-dqn peers-gp peers-quality peers-paper ppo-driver

bench: ## Training and the prior against a bare mj_step loop; GFLOP/s by kernel
	@.ci/install tools tests
	@+$(AGAIN) $(BENCH)/hopper $(BENCH)/gemm
	@$(BENCH)/gemm && echo && $(BENCH)/hopper

bench-mso: ## One run of the replication's MSO preset against a bare mj_step loop
	@.ci/install tools tests
	@+$(AGAIN) $(BENCH)/minitaur
	@$(BENCH)/minitaur

bench-cores: $(BENCH)/cores ## The speed-up that the quadruped's training allows on up to 64 cores
	@$< examples/robots/quadruped/policy.upn

$(BENCH)/cores: $(STAGES)

bench-search: $(BENCH)/tables ## The three searches on the Hopper and Cheetah tables
	@$<

bench-table-size: $(BENCH)/tables ## The searches with a table of the default size, and of 250 x 100
	@$< sizes

bench-calibration: $(BENCH)/calibration ## The search's sds and expected gains against the truth
	@$<

bench-machines: $(BENCH)/machines ## The search under a trend, and with several trials at once
	@$<

bench-thin: tools ## The search with tables of 3 to 10 worlds, beside none
	@BUILD=$(BUILD) python3 -B tests/bench/gp_thin.py

bench-commands: $(BUILD)/upn $(BUILD)/gpbo shared $(BENCH)/bare ## Each command beside its floor; MODELS=DIR adds a large robot
	@.ci/install time peers
	@.peers/bin/python3 -B tests/bench/commands.py $(MODELS:%=--models %) $(ROWS)

tidy-tests/bench/act.c: $(BUILD)/policy.h

bench-peers: ## Against OpenBLAS, MKL, PyTorch, Stable-Baselines3, BoTorch and Optuna
	@+$(MAKE) --no-print-directory -j1 -k peers-gemm peers-ppo peers-dqn peers-gp peers-quality

# The peers come from conda-forge. OpenBLAS has a folder of its own, as PyTorch's BLAS is MKL.
peers: $(PEERS)/bin/python $(PEERS)-openblas/lib/libopenblas.so.0
	@.ci/install tools tests

$(PEERS)/bin/python:
	micromamba create -y -q -p $(PEERS) -c conda-forge python=3.11 'pytorch=*=cpu_mkl*' botorch optuna \
		greenlet stable-baselines3 gymnasium mujoco-python imageio scipy matplotlib-base mkl-devel

$(PEERS)-openblas/lib/libopenblas.so.0:
	micromamba create -y -q -p $(PEERS)-openblas -c conda-forge 'libopenblas=*=pthreads*'

# Each library is left to choose its own kernel.
peers-gemm: peers $(BENCH)/gemm
	@env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE OPENBLAS_NUM_THREADS=1 MKL_THREADING_LAYER=sequential \
		$(BENCH)/gemm $(PEERS)-openblas/lib/libopenblas.so.0 $(PEERS)/lib/libmkl_rt.so

ppo-driver: peers tools
	@+$(AGAIN) BUILD=$(BUILD)/on-peers MUJOCO_DIR=$(PEERS) $(BUILD)/on-peers/tests/bench/ppo_driver

peers-ppo: ppo-driver
	@$(PYTHON) tests/bench/ppo_speed.py

peers-dqn: peers $(BENCH)/dqn_driver
	@$(PYTHON) tests/bench/dqn_speed.py

peers-gp: peers tools $(BENCH)/gp_driver
	@.ci/install time
	@$(PYTHON) tests/bench/gpbo_speed.py
	@$(PYTHON) tests/bench/gp_speed.py

peers-quality: peers $(BENCH)/gp_driver
	@$(PYTHON) tests/bench/gp_quality.py

$(PEERS)-sklearn/bin/python:
	micromamba create -y -q -p $(PEERS)-sklearn -c conda-forge python=3.11 scikit-learn

peers-paper: $(PEERS)-sklearn/bin/python shared ## Paper 1's searches against a script on scikit-learn
	@OMP_NUM_THREADS=1 $< -B tests/bench/paper_peer.py compare $(BUILD)/libsimprior.so
