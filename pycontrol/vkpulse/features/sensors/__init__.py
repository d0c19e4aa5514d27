"""A GPU's memory, clock and temperature."""
