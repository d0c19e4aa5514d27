"""NVIDIA's hardware counters, through CUPTI: around a replay for `explain`, and over time for `run --counters`."""
