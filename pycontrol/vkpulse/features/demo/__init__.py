"""The loop of profiling, explaining, editing and proving, shown on a kernel with a flaw."""
