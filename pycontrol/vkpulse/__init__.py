"""A GPU profiler for unmodified Vulkan programs on Linux."""

__version__ = "0.1.0"
