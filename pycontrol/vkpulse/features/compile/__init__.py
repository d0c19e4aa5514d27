"""Explains why a shader compiles slowly: measures each stage, predicts the place, and confirms it."""
