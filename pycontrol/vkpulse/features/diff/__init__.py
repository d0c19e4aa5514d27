"""Compares runs of a program. docs/guides/comparing-runs.md has the rules."""
