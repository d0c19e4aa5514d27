"""Make a program load the layer, and launch it."""
