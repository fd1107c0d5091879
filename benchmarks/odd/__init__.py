"""The inputs and steps of `benchmarks.sweep`."""
