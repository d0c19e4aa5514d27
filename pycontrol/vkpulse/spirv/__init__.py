"""Read and write SPIR-V."""
