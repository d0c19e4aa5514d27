"""Adds up a running program for the live view and for Prometheus."""
