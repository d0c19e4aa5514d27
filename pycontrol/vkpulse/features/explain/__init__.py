"""`vkpulse explain`: what limits one dispatch, on which line, and what a cure would win."""
