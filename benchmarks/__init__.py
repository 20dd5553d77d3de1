"""Seeded scripts that print knockdag beside its peers: `python -m benchmarks.NAME`."""
