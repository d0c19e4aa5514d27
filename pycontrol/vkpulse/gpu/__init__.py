"""Run shaders ourselves, on the `vulkan` package."""
