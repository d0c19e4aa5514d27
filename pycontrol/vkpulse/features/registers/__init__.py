"""Registers, spills, occupancy and assembly: `--isa` and `--amd`."""
