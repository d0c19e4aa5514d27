"""A trace as a timeline for Perfetto."""
