"""Capture a chosen dispatch with another tool. Each tool is one module, and one line in `tools`."""
