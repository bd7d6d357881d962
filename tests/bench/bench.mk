# Benchmarks. The Makefile includes this file. Run them on a quiet machine.
