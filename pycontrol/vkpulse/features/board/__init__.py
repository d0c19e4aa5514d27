"""A coarse verdict for boards without Vulkan."""
