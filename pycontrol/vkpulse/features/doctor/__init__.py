"""`vkpulse doctor`: what works on this machine, and why a running program is not visible."""
