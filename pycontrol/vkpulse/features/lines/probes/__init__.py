"""Rewrite a compute shader so that it counts and times itself."""
