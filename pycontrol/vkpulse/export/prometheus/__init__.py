"""Serves running programs' figures to Prometheus."""
