"""--check-barriers: which barriers the data needs. docs/internals/barrier-check.md describes the method."""
