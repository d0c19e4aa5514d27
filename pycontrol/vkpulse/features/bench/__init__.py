"""Compares compute shaders without any host code. docs/benchmarking.md describes it."""
