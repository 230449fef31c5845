"""Measurements. `docs/benchmarks.md` has the method and the latest figures."""
