"""Compares compute shaders without any host code. docs/guides/benchmarking.md describes it."""
