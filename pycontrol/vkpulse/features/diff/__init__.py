"""Compares runs of a program. docs/comparing-runs.md has the rules."""
