"""`vkpulse tune`: searches for the fastest settings of a kernel that are still right."""
