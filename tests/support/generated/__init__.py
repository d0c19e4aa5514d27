"""Random valid Vulkan programs for tests/programs/interpreter, with the answers that a model gives for them."""
